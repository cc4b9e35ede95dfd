from dataclasses import dataclass

from crossfade.sdk import UserError


@dataclass(frozen=True)
class Visitor:
    id: str

    @property
    def is_owner(self) -> bool:
        return self == OWNER

    def require_owner(self, action: str) -> None:
        if not self.is_owner:
            raise UserError(f"Only the owner of this app can {action}.", code="forbidden")


OWNER = Visitor("owner")
