"""A place's hourly weather from Open-Meteo: its archive, then its forecast. See open-meteo.com/en/docs."""

import gzip
import json
import os
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC
from hashlib import sha256
from itertools import count
from pathlib import Path
from time import sleep
from typing import Any
from urllib.parse import quote_plus
from uuid import uuid4

import httpx
import numpy as np
import pandas as pd
from platformdirs import user_cache_path

from kilovar.errors import InputError, KilovarError
from kilovar.load.grid import DAY, HOUR, micros
from kilovar.load.weather.samples import (
    CELSIUS,
    Conversion,
    WeatherColumn,
    WeatherName,
    WeatherSamples,
    WeatherTable,
)
from kilovar.notes import Note

TIMEOUT_SECONDS = 30.0
#: Seconds before each new try. The free service counts calls by the minute, so a busy one gets over a minute.
_WAITS, _WAITS_WHEN_BUSY = (1, 2, 4), (1, 4, 16, 45)
_LONGEST_WAIT = 60
_HOSTS = {"archive": "archive-api.open-meteo.com", "forecast": "api.open-meteo.com"}

#: In the units that the service gives by default.
_VARIABLES = {
    "temperature_2m": WeatherName("temperature", unit=CELSIUS),
    "relative_humidity_2m": WeatherName("humidity", unit=Conversion("%")),
    "shortwave_radiation": WeatherName("irradiance", unit=Conversion("W/m²")),
    "wind_speed_10m": WeatherName("wind_speed", unit=Conversion("km/h", 1 / 3.6)),
}
_TRAILING = ("shortwave_radiation",)
_ARCHIVE_START = pd.Timestamp("1940-01-01")
#: The reanalysis comes five days late, and until then the archive may still change.
_FINAL_AFTER = 7 * DAY
#: The forecast's past days bridge that delay, with room for an archive that has fallen behind.
_PAST_DAYS, _FORECAST_DAYS = 21, 16
_FORECAST_LASTS = HOUR


def fetch_weather(
    place: tuple[float, float], start: pd.Timestamp, end: pd.Timestamp, notes: list[Note]
) -> WeatherTable:
    """The weather between two instants, as far as it is known or forecast."""
    service = Service.from_environment()
    fetcher = _Fetcher(place, service, utc_now())
    first, last = (edge.tz_convert(UTC).tz_localize(None).normalize() for edge in (start, end))
    first, last_final = max(first, _ARCHIVE_START), fetcher.now.normalize() - _FINAL_AFTER
    until = min(last, last_final)
    parts = [fetcher.history(year, until) for year in range(first.year, until.year + 1) if first <= until]
    if last > fetcher.now - _PAST_DAYS * DAY:
        parts.append(fetcher.forecast())
    hours = pd.concat(parts).groupby(level=0).first().loc[first : last + DAY] if parts else pd.DataFrame()
    if hours.isna().all(axis=None):
        raise InputError("open_meteo.no_weather", option="weather", start=start.date(), end=end.date())
    is_free = not (service.key or service.address)
    notes.append(Note("open_meteo.credit", latitude=place[0], longitude=place[1], is_free=is_free))
    times = micros(pd.DatetimeIndex(hours.index))
    columns = (
        WeatherColumn(
            variable,
            name,
            "",
            WeatherSamples.of(times, hours[variable].to_numpy()),
            is_trailing=variable in _TRAILING,
        )
        for variable, name in _VARIABLES.items()
    )
    return WeatherTable("Open-Meteo", tuple(column for column in columns if len(column.samples)), UTC)


def utc_now() -> pd.Timestamp:
    return pd.Timestamp.now(UTC).tz_localize(None)


@dataclass(frozen=True)
class Service:
    """Open-Meteo, or a server that speaks its protocol. Requests have time-outs, and are tried again."""

    #: Of a server that answers both `/v1/archive` and `/v1/forecast`. Empty for Open-Meteo's own.
    address: str
    key: str = field(repr=False)

    @classmethod
    def from_environment(cls) -> "Service":
        address, key = (os.environ.get(f"KILOVAR_OPEN_METEO_{name}", "").strip() for name in ("URL", "KEY"))
        return cls(address.rstrip("/").removesuffix("/v1"), key)

    def url(self, endpoint: str) -> str:
        own = f"https://{'customer-' if self.key else ''}{_HOSTS[endpoint]}"
        return f"{self.address or own}/v1/{endpoint}"

    def get(self, endpoint: str, parameters: Mapping[str, str]) -> Any:
        """The reply's JSON, or None if it is something else."""
        for tries in count(1):
            reply = self._request(endpoint, parameters)
            if isinstance(reply, Note):
                cause, waits, asked_wait = reply, tuple(_WAITS), 0
            elif reply.is_success:
                return _json(reply)
            else:
                cause, waits = self._refusal(reply)
                retry_after = reply.headers.get("Retry-After", "")
                asked_wait = int(retry_after) if retry_after.isdecimal() else 0
            if tries > len(waits) or asked_wait > _LONGEST_WAIT:
                break
            sleep(max(waits[tries - 1], asked_wait))
        raise KilovarError("open_meteo.no_answer", option="weather", cause=cause)

    def _request(self, endpoint: str, parameters: Mapping[str, str]) -> httpx.Response | Note:
        """The reply, or why there is none. httpx's own errors hold the address, and so the key."""
        query = {**parameters, "apikey": self.key} if self.key else parameters
        try:
            return httpx.get(self.url(endpoint), params=query, timeout=TIMEOUT_SECONDS)
        except (httpx.InvalidURL, httpx.UnsupportedProtocol):
            raise InputError("open_meteo.bad_address") from None
        except httpx.TimeoutException:
            return Note("open_meteo.timed_out", seconds=TIMEOUT_SECONDS)
        except httpx.RequestError as error:
            return Note("open_meteo.connection_failed", cause=self._without_key(str(error)))

    def _refusal(self, reply: httpx.Response) -> tuple[Note, tuple[int, ...]]:
        """The cause, and the seconds to wait before each new try. Raises if the request is at fault."""
        content = _json(reply)
        reason = content.get("reason") if isinstance(content, dict) else None
        reason = self._without_key(str(reason or reply.reason_phrase))
        cause = Note("open_meteo.status", status=reply.status_code, reason=reason)
        if reply.status_code == httpx.codes.TOO_MANY_REQUESTS:
            lasts = any(period in reason.lower() for period in ("hourly", "daily", "monthly"))
            return cause, () if lasts else _WAITS_WHEN_BUSY
        if reply.is_server_error:
            return cause, _WAITS
        raise InputError("open_meteo.refused", option="location", cause=cause)

    def _without_key(self, text: str) -> str:
        for secret in (self.key, quote_plus(self.key)) if self.key else ():
            text = text.replace(secret, "***")
        return " ".join(text.split())[:200].removesuffix(".")


@dataclass(frozen=True)
class _Cache:
    """A folder of replies that need not be fetched again."""

    folder: Path

    @classmethod
    def named(cls, name: str) -> "_Cache":
        root = os.environ.get("KILOVAR_CACHE") or user_cache_path("kilovar", appauthor=False)
        return cls(Path(root).expanduser() / name)

    def read(self, name: str) -> Any:
        """None if it is missing or damaged, which gzip's checksum shows."""
        try:
            return json.loads(gzip.decompress(self._path(name).read_bytes()))
        except (OSError, EOFError, ValueError, zlib.error):
            return None

    def write(self, name: str, content: object) -> None:
        """Whole or not at all, since other runs may be reading."""
        draft = self.folder / f"{uuid4().hex}.tmp"
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            try:
                draft.write_bytes(gzip.compress(json.dumps(content).encode(), compresslevel=5))
                draft.replace(self._path(name))
            finally:
                draft.unlink(missing_ok=True)
        except OSError as error:
            raise InputError(
                "open_meteo.cache_unwritable", folder=str(self.folder), cause=error.strerror
            ) from error

    def _path(self, name: str) -> Path:
        return self.folder / f"{name}.json.gz"


@dataclass(frozen=True)
class _Fetcher:
    place: tuple[float, float]
    service: Service
    now: pd.Timestamp

    @property
    def _cache(self) -> _Cache:
        asked = sha256(" ".join([self.service.address, *_VARIABLES]).encode()).hexdigest()[:8]
        return _Cache.named(f"open-meteo/{self.place[0]}_{self.place[1]}_{asked}")

    def history(self, year: int, until: pd.Timestamp) -> pd.DataFrame:
        """A year from its start. Only the days after those in the cache are fetched."""
        held = _hourly_frame(self._cache.read(str(year)))
        first = pd.Timestamp(year, 1, 1) if held is None else held.index[-1].normalize() + DAY
        last = min(pd.Timestamp(year, 12, 31), until)
        if held is not None and first > last:
            return held
        hours = self._fetch("archive", start_date=f"{first:%Y-%m-%d}", end_date=f"{last:%Y-%m-%d}")
        hours = hours if held is None else pd.concat([held, hours])
        # Days that the archive has yet to fill are not kept, so that they are asked for again.
        stamps = pd.DatetimeIndex(hours.index)
        whole = hours.loc[:, hours.notna().any()].notna().all(axis=1) & hours.notna().any(axis=1)
        day_ends = stamps[whole.to_numpy() & (stamps.hour == 23)]
        if len(day_ends):
            self._cache.write(str(year), _as_reply(hours.loc[: day_ends[-1]]))
        return hours

    def forecast(self) -> pd.DataFrame:
        content = self._cache.read("forecast")
        held = _hourly_frame(content)
        if held is not None and 0 <= self.now.timestamp() - content["fetched"] < _FORECAST_LASTS.seconds:
            return held
        hours = self._fetch("forecast", past_days=str(_PAST_DAYS), forecast_days=str(_FORECAST_DAYS))
        self._cache.write("forecast", _as_reply(hours) | {"fetched": self.now.timestamp()})
        return hours

    def _fetch(self, endpoint: str, **dates: str) -> pd.DataFrame:
        place = {"latitude": f"{self.place[0]:.4f}", "longitude": f"{self.place[1]:.4f}"}
        hours = _hourly_frame(self.service.get(endpoint, place | dates | {"hourly": ",".join(_VARIABLES)}))
        if hours is None:
            raise KilovarError("open_meteo.not_weather", option="weather")
        return hours


def _json(reply: httpx.Response) -> Any:
    try:
        return reply.json()
    except ValueError:
        return None


def _hourly_frame(content: Any) -> pd.DataFrame | None:
    """The values of a reply by time in UTC, or None if it is not a reply with weather."""
    try:
        hourly = content["hourly"]
        stamps = pd.DatetimeIndex(np.array(hourly["time"], dtype="datetime64[us]"))
        hours = pd.DataFrame({name: np.array(hourly[name], dtype=float) for name in _VARIABLES}, stamps)
    except (KeyError, TypeError, ValueError):
        return None
    return hours if len(hours) else None


def _as_reply(hours: pd.DataFrame) -> dict[str, Any]:
    times = np.datetime_as_string(hours.index.to_numpy(), unit="m").tolist()
    return {"hourly": {"time": times} | {name: hours[name].tolist() for name in _VARIABLES}}
