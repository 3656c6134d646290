"""What was predicted for each transaction at its creation, kept for its outcome."""

from collections.abc import Container

from msgspec import Struct, msgpack
from msgspec.structs import astuple

from duecast.core.packed_list import PackedList, encode


class FraudVerdict(Struct, array_like=True, gc=False):
    score: float
    flagged: bool  # among the riskiest share of traffic
    model_version: str


class Forecast(Struct, array_like=True, gc=False):
    mean_days: float
    mean_log: float
    median_days: float
    p_late_5: float
    p_late_30: float
    model_version: str
    shadow: Forecast | None = None  # what a model on trial said
    fraud: FraudVerdict | None = None


_decode_forecast = msgpack.Decoder(Forecast).decode
_decode_named = msgpack.Decoder(list[tuple[str, bytes]]).decode


class Forecasts(PackedList, array_like=True, gc=False):
    """Those of closed debts are seldom wanted again, so they are packed away."""

    of_open: dict[str, bytes] = {}  # noqa: RUF012

    def keep(self, transaction_id: str, forecast: Forecast) -> None:
        self.of_open[transaction_id] = encode(forecast)

    def find(self, transaction_id: str, now_closed: bool = False) -> Forecast | None:
        packed = self.of_open.get(transaction_id)
        if packed is None:
            packed = self._of_closed().get(transaction_id)
        elif now_closed:
            self.append((transaction_id, self.of_open.pop(transaction_id)))
        return _decode_forecast(packed) if packed else None

    def lacking(self, transaction_ids: set[str]) -> set[str]:
        closed = transaction_ids - self.of_open.keys()
        return closed and closed - self._of_closed().keys()

    def everything(self) -> dict[str, Forecast]:
        packed = self._of_closed() | self.of_open
        return {key: _decode_forecast(each) for key, each in packed.items()}

    def take_all_but(self, kept: Container[str]) -> dict[str, Forecast]:
        closed, taken = self._of_closed(), {}
        for held in (closed, self.of_open):
            for key in [key for key in held if key not in kept]:
                taken[key] = _decode_forecast(held.pop(key))
        self.count, self.packed = astuple(PackedList.of(closed.items()))
        return taken

    def _of_closed(self) -> dict[str, bytes]:
        return dict(_decode_named(self.as_array()))
