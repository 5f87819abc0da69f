"""What can be asked of any fitted model, under the user's own ids."""

from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from recsys_accel.backends.exhaustion import explaining_exhaustion
from recsys_accel.backends.types import Floats
from recsys_accel.data.ids import ABSENT, Id, IdIndex, Ids, as_list
from recsys_accel.data.interactions import Interactions
from recsys_accel.errors import UnknownIdError
from recsys_accel.serving.filters import ItemFilter
from recsys_accel.serving.results import Explanation, Recommendations, SimilarItems, SimilarUsers
from recsys_accel.serving.server import Audience, Server
from recsys_accel.serving.vectors import Vectors


class Requests(ABC):
    """The serving methods. They change nothing, so threads may call them at the same time."""

    @property
    @abstractmethod
    def server_(self) -> Server:
        """The serving machinery, which works in positions rather than ids."""

    @property
    def user_ids_(self) -> NDArray[Any]:
        """The training users, ascending."""
        return self.server_.data.user_ids

    @property
    def item_ids_(self) -> NDArray[Any]:
        """The training items, ascending."""
        return self.server_.data.item_ids

    @property
    def backend_(self) -> str:
        """The name of the backend in use."""
        return self.server_.backend.name

    @property
    def device_(self) -> str:
        """``"cpu"`` or ``"gpu"``."""
        return self.server_.backend.device

    @explaining_exhaustion
    def recommend(
        self,
        users: Ids | None = None,
        k: int = 10,
        exclude_seen: bool = True,
        candidates: ItemFilter = None,
        exclude: ItemFilter = None,
        *,
        unknown: str = "error",
    ) -> Recommendations:
        """Return up to ``k`` items for each user, best first. Ties go to the lower item id.

        Args:
            users: One id, several, or ``None`` for all training users.
            k: The longest list.
            exclude_seen: Whether to leave out what the user has in the training data.
            candidates: The only items to offer: ids for everyone, or ``Interactions`` for each.
            exclude: Items not to offer, in the same forms. Both skip unknown items.
            unknown: ``"fallback"`` gives an unknown user popular items instead of an error.
        """
        server = self.server_
        audience = server.known_users(users, unknown)
        best = server.rank(audience, k, exclude_seen, candidates, exclude)
        return Recommendations.of(
            audience.ids, best, server.data.item_ids, server.data.titles, server.backend.threads
        )

    @explaining_exhaustion
    def recommend_for(
        self,
        history: Any,
        k: int = 10,
        exclude_seen: bool = True,
        candidates: ItemFilter = None,
        exclude: ItemFilter = None,
    ) -> Recommendations:
        """Recommend for users from their ``history`` alone, without training again.

        ``history`` is their ``Interactions``, or one basket of item ids, whose user is ``None``.
        Unknown items in it are skipped. The other arguments are those of ``recommend``.
        """
        server = self.server_
        audience = server.new_users(history)
        best = server.rank(audience, k, exclude_seen, candidates, exclude)
        return Recommendations.of(
            audience.ids, best, server.data.item_ids, server.data.titles, server.backend.threads
        )

    @explaining_exhaustion
    def predict(
        self, users: Ids, items: Ids, times: Any = None, *, unknown: str = "error"
    ) -> Floats:
        """Return the score of each pair, as ``recommend`` gives it, but clip a rating.

        Args:
            users: One id, or one for each pair.
            items: The same.
            times: For a model that knows of time: one, or one for each pair, in any form that a
                time column may have. By default, after the last rating of the training data.
            unknown: With ``"fallback"``, an unknown user gets the item's popularity, and an
                unknown item 0. Either gets a rating of the mean plus the other's bias.
        """
        return self.server_.score(users, items, times, unknown)

    @explaining_exhaustion
    def similar_items(
        self,
        items: Ids | None = None,
        k: int = 10,
        candidates: ItemFilter = None,
        exclude: ItemFilter = None,
    ) -> SimilarItems:
        """Return up to ``k`` other items for each of ``items``, or for all, most similar first.

        Factor models compare vectors by their cosine, EASE uses its weights, and a kNN its
        similarity. The filters are those of ``recommend``, with each item in a user's place.
        """
        data = self.server_.data
        return SimilarItems.of(
            *self.server_.similar(data.items, items, k, candidates, exclude),
            data.item_ids,
            data.titles,
            self.server_.backend.threads,
        )

    @explaining_exhaustion
    def similar_users(
        self,
        users: Ids | None = None,
        k: int = 10,
        candidates: ItemFilter = None,
        exclude: ItemFilter = None,
    ) -> SimilarUsers:
        """Do for users what ``similar_items`` does. EASE compares their histories by the cosine."""
        data = self.server_.data
        return SimilarUsers.of(
            *self.server_.similar(data.users, users, k, candidates, exclude),
            data.user_ids,
            None,
            self.server_.backend.threads,
        )

    @explaining_exhaustion
    def explain(self, user: Id | None, item: Id, *, history: Any = None) -> Explanation:
        """Split a pair's score into what each item of the user's history adds, and other terms.

        ``UserKNN`` names the neighbours instead. With a ``history``, as ``recommend_for`` takes
        it, the score is that one; ``user`` is ``None`` for a basket.
        """
        server = self.server_
        audience, codes = (
            self._audience([user], history),
            server.data.items.find([item], required=True),
        )
        return Explanation.of(*server.explain(audience, int(codes[0])), server.data)

    def item_vectors(self) -> Vectors:
        """Return a factor model's items, biases included, for an index of inner products."""
        log, vectors = self.server_.log, self.server_.products().item_vectors()
        return Vectors(log.items.ids, vectors, log.data.titles, log.meaning.guards)

    @explaining_exhaustion
    def user_vectors(self, users: Ids | None = None, *, history: Any = None) -> Vectors:
        """Return the queries for ``item_vectors``: of training users, or of those in a ``history``.

        A user with no preference or rating, whom ``recommend`` serves otherwise, has zeros.
        """
        audience = self._audience(users, history)
        guards = self.server_.log.meaning.guards
        if isinstance(history, Interactions):
            guards |= history.guards
        return Vectors(audience.ids, self.server_.user_vectors(audience), None, guards)

    def warm_up(self) -> Self:
        """Make a request of each kind, so that none that follows waits for a compiler or a table.

        On JAX this covers requests for one user with ``k`` up to 16; new shapes compile again.
        """
        server = self.server_
        data, counts = server.data, np.diff(server.histories.seen.starts)
        user, items = (
            data.user_ids[counts.argmax()],
            data.item_ids[server.histories.popularity().argsort()[-3:]],
        )
        for filters in ({}, {"candidates": items}):
            self.recommend(user, **filters)
            self.recommend_for(items, **filters)
        self.recommend_for([])
        self.recommend_for({"user": [0], "item": items[:1].tolist(), "value": [1]})
        self.predict(user, items.tolist())
        self.explain(user, items[0])
        if server.compares:
            self.similar_items(items[0])
            self.similar_users(user)
        return self

    def _audience(self, users: Ids | None, history: Any) -> Audience:
        if history is None:
            return self.server_.known_users(users)
        audience = self.server_.new_users(history)
        if users is None:
            return audience
        rows = IdIndex(audience.ids, "user").find(users)
        if (rows == ABSENT).any():
            raise UnknownIdError(
                f"The history has no user {as_list(users)[rows.argmin()]!r}. "
                "That of a basket is None."
            )
        return audience.take(rows)
