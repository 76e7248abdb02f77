"""OpenAI's lists, which come a page at a time."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Literal

from pydantic import BaseModel, PositiveInt

from app.api.wire import Json
from app.errors import InvalidRequest
from app.store.objects import AT_ONCE

MOST_ENTRIES = 1000


class Paging(BaseModel):
    after: str | None = None
    limit: PositiveInt = 20
    order: Literal["asc", "desc"] = "desc"

    async def of_ids(self, ids: list[str], find: Callable[[str], Awaitable[Json | None]]) -> Json:
        """The ids sort by age, so `after` may name an entry that has since been deleted."""
        is_descending = self.order == "desc"
        ids = sorted(ids, reverse=is_descending)
        if after := self.after:
            ids = [each for each in ids if (each < after if is_descending else each > after)]
        found: list[Json] = []
        while ids and len(found) <= min(self.limit, MOST_ENTRIES):
            found += filter(None, await asyncio.gather(*map(find, ids[:AT_ONCE])))
            del ids[:AT_ONCE]
        return self._page(found)

    def of_list(self, entries: list[Json]) -> Json:
        entries = entries[::-1] if self.order == "desc" else entries
        ids = [None, *(each["id"] for each in entries)]
        if self.after not in ids:
            raise InvalidRequest("`after` is not the id of an entry in this list.")
        return self._page(entries[ids.index(self.after) :])

    def _page(self, rest: list[Json]) -> Json:
        data = rest[: min(self.limit, MOST_ENTRIES)]
        first, last = (data[0]["id"], data[-1]["id"]) if data else (None, None)
        ends = {"first_id": first, "last_id": last, "has_more": len(rest) > len(data)}
        return {"object": "list", "data": data, **ends}
