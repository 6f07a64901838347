"""Each series' rating: its own from the fleet's table, or else `--rating`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from kilovar.errors import InputError
from kilovar.fleet.trees import REST
from kilovar.load.ratings import Ratings, parse_ratings
from kilovar.load.series import Fleet


@dataclass(frozen=True)
class FleetRatings:
    own: Mapping[str, Ratings | None]
    usual: Ratings | None

    @classmethod
    def parse(
        cls,
        fleet: Fleet,
        rating: str | float | Sequence[str] | None,
        season: str | Sequence[str] | None,
        power_factor: float | None,
    ) -> "FleetRatings":
        usual = parse_ratings(rating, season, power_factor)
        # A rating for all feeders does not hold for their sums.
        own: dict[str, Ratings | None] = {
            name: None for parent in fleet.parents.values() for name in (parent, parent + REST)
        }
        for name, texts in fleet.ratings.items():
            try:
                own[name] = parse_ratings(texts, season, power_factor)
            except InputError as error:
                raise InputError(f"The rating of {name} in --fleet: {error}") from error
        return cls(own, usual)

    def of(self, name: str) -> Ratings | None:
        return self.own.get(name, self.usual)
