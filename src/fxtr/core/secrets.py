"""Recognise credentials, and keep them out of text that is stored or shown."""

import os
import re
from functools import lru_cache

HIDDEN = "[redacted]"

# Replacing a shorter value wherever it occurs would mangle ordinary words and numbers.
_SHORTEST_SECRET = 8

_SERVICES = (
    "anthropic|aws|azure|claude|cohere|deepseek|discord|fireworks|gemini|gh|github|gitlab|google"
    "|groq|hf|hub|huggingface|mistral|openai|openrouter|replicate|slack|together|wandb|xai"
)
# Most names that end in KEY or TOKEN are not credentials (SORT_KEY, EOS_TOKEN), so those two words
# need a qualifier.
_CREDENTIAL_NAME = re.compile(
    rf"""(?: ^token | (?:^|_) (?:
        (?:api|access|auth|license|private|secret|signing|subscription|{_SERVICES}) _?keys?
      | (?:api|access|auth|bearer|bot|oauth|refresh|secret|session|{_SERVICES}) _?token
      | (?:pg)?passwords? | passwd | passphrase | secrets? | credentials? | authorization
    ) | (?:^|_) api_?key_[a-z]+ ) (?:_?\d+)? $""",
    re.VERBOSE,
)
_ABOUT_A_CREDENTIAL = re.compile(r"_(?:env|file|header|name|path|prompt|var)$")
_WORD_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])|[-. ]")
_RANDOM_TEXT = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w+/=.~-]{16,}", re.ASCII)

# Each pattern begins with literal text, which `re` finds far faster than a set of alternatives.
_KEY_SHAPES = [
    re.compile(rf"{prefix}(?<![A-Za-z0-9]{prefix}){rest}", re.ASCII)
    for prefix, rest in [
        ("sk-", r"[\w-]{16,}"),
        ("hf_", r"[A-Za-z0-9]{30,}"),
        ("gsk_", r"[A-Za-z0-9]{30,}"),
        ("xai-", r"[A-Za-z0-9]{30,}"),
        ("gh[opsur]_", r"[A-Za-z0-9]{30,}"),
        ("github_pat_", r"\w{30,}"),
        ("xox[abprs]-", r"[\w-]{10,}"),
        ("AIza", r"[\w-]{35}"),
        ("A[KS]IA", r"[A-Z0-9]{16}\b"),
        ("eyJ", r"(?<![_-]eyJ)[\w-]{10,}\.eyJ[\w-]{10,}\.[\w-]+"),
        ("-----BEGIN ", r"[A-Z ]{0,20}PRIVATE KEY-----[^-]*(?:-----END [A-Z ]+-----)?"),
    ]
]
_LABELLED_SECRETS = [
    re.compile(r"(://[^\s:/@]*:)[^\s/\"]+(?=@)"),
    re.compile(r"(Bearer )[\w.~+/=-]{16,}"),
    re.compile(
        r"(=(?:(?<=password=)|(?<=api_key=)|(?<=[?&]key=)|(?<=[?&]token=)|(?<=access_token=)))"
        r"(?=[\w%~+/-]*\d)[\w%~+/-]{8,}"
    ),
]

_registered: frozenset[str] = frozenset()
_environment: tuple[object, list[str]] = (None, [])


@lru_cache(maxsize=4096)
def is_credential_name(name: str) -> bool:
    """Whether a variable, header or field of this name holds a credential.

    True of `OPENAI_API_KEY`, `hfToken` and `x-api-key`; false of `MAX_TOKENS` and `ANSWER_KEY`.
    """
    words = _WORD_BREAK.sub("_", name).lower().strip("_")
    return bool(_CREDENTIAL_NAME.search(words)) and not _ABOUT_A_CREDENTIAL.search(words)


def may_be_credential(name: str, value: str) -> bool:
    """Whether to hide a named value: it is a credential, or a random-looking key of any kind."""
    return is_credential_name(name) or (
        name.lower().endswith(("key", "token", "auth")) and bool(_RANDOM_TEXT.fullmatch(value))
    )


def register_secret(value: str) -> None:
    """Have `redact` hide this value from now on, if it has at least eight characters."""
    global _registered
    if len(value) >= _SHORTEST_SECRET and value not in _registered:
        _registered |= {value}


def redact(text: str) -> str:
    """Hide registered secrets, the environment's credentials, URL passwords and API keys."""
    present = [secret for secret in (*_registered, *_environment_secrets()) if secret in text]
    for secret in sorted(present, key=len, reverse=True):
        text = text.replace(secret, HIDDEN)
    for shape in _KEY_SHAPES:
        text = shape.sub(HIDDEN, text)
    for labelled in _LABELLED_SECRETS:
        text = labelled.sub(lambda match: match[1] + HIDDEN, text)
    return text


def _environment_secrets() -> list[str]:
    global _environment
    # Comparing the undecoded variables takes a microsecond; iterating `os.environ` takes fifty.
    variables = getattr(os.environ, "_data", os.environ)
    if variables != _environment[0]:
        seen = dict(variables)
        values = (v.strip() for name, v in os.environ.items() if may_be_credential(name, v.strip()))
        _environment = seen, [value for value in values if len(value) >= _SHORTEST_SECRET]
    return _environment[1]
