"""Reading a PostgreSQL URL, and parting it from its password."""

import re
from dataclasses import dataclass, field
from urllib.parse import unquote

from fxtr.core.secrets import register_secret
from fxtr.store.database import StoreError

# The password runs to the last @, so that none of it is ever taken for the host and shown.
_URL = re.compile(
    r"""postgres(?:ql)? (?:\+\w+)? ://
    (?: (?P<user>[^:/?]*) (?: :(?P<password>.*) )? @ )?
    (?P<place>[^?@]*) (?: \?(?P<options>.*) )?""",
    re.VERBOSE | re.IGNORECASE,
)
_SECRET_OPTIONS = ("password", "sslpassword")
_LIBPQ_NAMES = {"ssl": "sslmode"}  # for asyncpg's spelling


@dataclass(frozen=True)
class PostgresURL:
    public: str  # what libpq reads; safe to show and to save
    secrets: dict[str, str] = field(default_factory=dict, repr=False)

    @classmethod
    def parse(cls, text: str) -> "PostgresURL":
        """Errors never quote `text`."""
        url = _URL.fullmatch(text.strip())
        if url is None or re.search("[/?]", url["password"] or ""):
            raise StoreError(
                "The database URL is not of the form postgresql://USER@HOST:PORT/DATABASE. Within"
                " one of its parts, write / as %2F, ? as %3F and @ as %40."
            )
        secrets = {"password": unquote(url["password"])} if url["password"] else {}
        options = []
        for option in filter(None, (url["options"] or "").split("&")):
            name, _, value = option.partition("=")
            if name.lower() in _SECRET_OPTIONS:
                secrets[name.lower()] = unquote(value)
            else:
                options.append(f"{_LIBPQ_NAMES.get(name, name)}={value}")
        for secret in secrets.values():
            register_secret(secret)
        user = f"{url['user'].replace('@', '%40')}@" if url["user"] else ""
        query = f"?{'&'.join(options)}" if options else ""
        return cls(f"postgresql://{user}{url['place']}{query}", secrets)
