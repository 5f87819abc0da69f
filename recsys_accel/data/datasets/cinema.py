"""A generated cinema: ratings with planted tastes, biases, drift and a long tail.

Films belong to niches, and niches to genres. A viewer watches mostly within three niches, so
what was watched tells of taste even without the ratings. A rating is

    mean + viewer's bias + film's bias + taste . film
         + the film's change over time + the viewer's drift + the mood of the day + noise,

rounded to one to five stars.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

GENRES = {
    "Space": "Orbit Comet Starship Nebula Satellite Planet Android Signal Galaxy Rocket",
    "Crime": "Alibi Heist Witness Detective Verdict Ransom Suspect Vault Informer Forgery",
    "Romance": "Kiss Wedding Promise Waltz Sweetheart Serenade Bouquet Courtship Vow Embrace",
    "Horror": "Crypt Phantom Curse Cellar Scream Seance Ghoul Attic Coffin Omen",
    "Comedy": "Mix-Up Picnic Uncle Prank Goose Caper Roommate Fiasco Pudding Detour",
    "Western": "Canyon Outlaw Sheriff Stagecoach Prairie Saddle Ranch Frontier Mesa Posse",
    "Fantasy": "Dragon Wizard Kingdom Amulet Griffin Spell Throne Goblin Rune Oracle",
    "Nature": "Glacier Reef Migration Forest Tide Volcano Savanna Delta Tundra Monsoon",
}
_ADJECTIVES = """Amber Borrowed Crooked Distant Eleventh Forgotten Gilded Hollow Impossible Jagged
    Kindred Lopsided Muted Northern Overdue Paper Quiet Restless Saffron Tangled Unlikely Velvet
    Wandering Yawning"""
_TRAITS = 8
_FIRST_DAY = np.datetime64("2018-01-01", "s")
_DAYS = 2000
_VISITS = 12  # Days on which one viewer rates.
_BLOCK = 1 << 20  # Events made at once, which bounds the temporaries.

Codes = NDArray[np.int32]


@dataclass(frozen=True)
class Events:
    """Generated ratings, ordered by user and item."""

    users: Codes
    items: Codes
    stars: NDArray[np.float32]
    times: NDArray[np.datetime64]


class Cinema:
    """The hidden truth about ``users`` viewers and ``items`` films."""

    def __init__(self, users: int, items: int, seed: int) -> None:
        self.rng = rng = np.random.default_rng(seed)
        self.users, self.items = users, items
        genres = len(GENRES)
        self.niches = niches = genres * max(1, round(items**0.5 / genres))
        traits = rng.normal(size=(genres, _TRAITS))[np.arange(niches) % genres]
        traits = (traits + 0.6 * rng.normal(size=traits.shape)) / _TRAITS**0.5

        def draw_niches(count: int, each: int) -> NDArray[np.int64]:
            home = rng.integers(genres, size=(count, 1))
            stray = rng.random((count, each)) < np.linspace(0, 0.6, each)
            genre = np.where(stray, rng.integers(genres, size=stray.shape), home)
            return genre + genres * rng.integers(niches // genres, size=stray.shape)

        self.film_niches, self.viewer_niches = draw_niches(items, 2), draw_niches(users, 3)
        self.film_traits = traits[self.film_niches[:, 0]] + rng.normal(0, 0.2, (items, _TRAITS))
        self.tastes = traits[self.viewer_niches].mean(1) + rng.normal(0, 0.15, (users, _TRAITS))
        self.popularity = (rng.permutation(items) + 30 + items / 400) ** -1.7
        self.film_bias, self.film_trend = rng.normal(0, 0.4, items), rng.normal(0, 0.6, items)
        self.viewer_bias, self.viewer_drift = rng.normal(0, 0.4, users), rng.normal(0, 0.03, users)

        # One shelf for each niche and a last one of all films, laid end to end. A number in
        # [s, s + 1) picks a film from shelf s in proportion to its popularity.
        shelf = np.concatenate([self.film_niches.T.ravel(), np.full(items, niches)])
        order = np.argsort(shelf, kind="stable")
        self.shelved = order % items
        share = self.popularity[self.shelved]
        totals = np.bincount(shelf[order], share)
        self.shelf_ends = np.cumsum(share / totals[shelf[order]])
        self.shelf_starts = np.cumsum(totals > 0) - 1  # An empty shelf borrows a neighbour's.

    def events(self, count: int) -> Events:
        """Draw exactly ``count`` ratings of distinct pairs."""
        lengths = self._history_lengths(count)
        ends = np.cumsum(lengths)
        events = Events(
            np.repeat(np.arange(self.users, dtype=np.int32), lengths),
            np.empty(count, np.int32),
            np.empty(count, np.float32),
            np.empty(count, "datetime64[us]"),
        )
        cuts = np.flatnonzero(np.diff(ends // _BLOCK)) + 1
        for viewers in np.split(np.arange(self.users), cuts):
            rows = slice(ends[viewers[0]] - lengths[viewers[0]], ends[viewers[-1]])
            events.items[rows] = self._watch(viewers, lengths[viewers])
            events.stars[rows], events.times[rows] = self._rate(
                events.users[rows], events.items[rows]
            )
        return events

    def titles(self) -> NDArray[np.object_]:
        """Invent a distinct title for each film, which ends in its genre."""
        names = [
            [
                f"The {adjective} {noun}{{}} ({genre})"
                for adjective in _ADJECTIVES.split()
                for noun in nouns.split()
            ]
            for genre, nouns in GENRES.items()
        ]
        for of_genre in names:
            self.rng.shuffle(of_genre)
        made, titles = [0] * len(GENRES), []
        for genre in (self.film_niches[:, 0] % len(GENRES)).tolist():
            sequel, name = divmod(made[genre], len(names[genre]))
            titles.append(names[genre][name].format(f" {sequel + 1}" if sequel else ""))
            made[genre] += 1
        return np.array(titles, dtype=object)

    def _history_lengths(self, count: int) -> NDArray[np.int64]:
        appetite = 0.15 + self.rng.lognormal(0, 1.15, self.users)
        longest = max(self.items // 2, -(-count // self.users))
        lengths = np.ones(self.users, dtype=np.int64)
        while missing := count - lengths.sum():
            share = appetite * (lengths < longest)
            lengths = np.minimum(
                lengths + self.rng.multinomial(missing, share / share.sum()), longest
            )
        return lengths

    def _watch(self, viewers: NDArray[np.int64], lengths: NDArray[np.int64]) -> NDArray[np.int64]:
        """Choose distinct films for each viewer, drawing again in place of repeats."""
        rng, pairs, attempt = self.rng, np.empty(0, np.int64), 0
        starts = np.append(viewers, viewers[-1] + 1) * self.items
        while (missing := lengths - np.diff(np.searchsorted(pairs, starts))).any():
            viewer = np.repeat(viewers, missing)
            habit = rng.choice(4, size=len(viewer), p=[0.3, 0.15, 0.1, 0.45])
            shelf = np.where(habit < 3, self.viewer_niches[viewer, habit % 3], self.niches)
            point = self.shelf_starts[shelf] + rng.random(len(viewer))
            film = self.shelved.take(np.searchsorted(self.shelf_ends, point), mode="clip")
            if attempt >= 20:  # Those who have exhausted what is popular watch anything.
                film = rng.integers(self.items, size=len(viewer))
            pairs = np.sort(np.append(pairs, np.sort(viewer * self.items + film)), kind="stable")
            pairs = pairs[np.diff(pairs, prepend=-1) > 0]
            attempt += 1
        return pairs % self.items

    def _rate(
        self, viewer: Codes, film: Codes
    ) -> tuple[NDArray[np.float64], NDArray[np.datetime64]]:
        rng, local = self.rng, viewer - viewer[0]
        shape = (local[-1] + 1, _VISITS)
        joined = rng.random((shape[0], 1)) * 0.8 * _DAYS
        days = np.floor(joined + rng.random(shape) * (_DAYS - joined))
        visit = rng.integers(_VISITS, size=len(viewer))
        day = days[local, visit]
        since_midlife = day - days.mean(1)[local]
        score = (
            3.1
            + self.viewer_bias[viewer]
            + self.film_bias[film]
            + 1.1 * np.einsum("nk,nk->n", self.tastes[viewer], self.film_traits[film])
            + self.film_trend[film] * (day / _DAYS - 0.6)
            + self.viewer_drift[viewer] * np.sign(since_midlife) * np.abs(since_midlife) ** 0.4
            + rng.normal(0, 0.2, shape)[local, visit]
            + rng.normal(0, 0.45, len(viewer))
        )
        seconds = day.astype(np.int64) * 86_400 + rng.integers(86_400, size=len(viewer))
        return np.clip(np.rint(score), 1, 5), _FIRST_DAY + seconds.astype("timedelta64[s]")
