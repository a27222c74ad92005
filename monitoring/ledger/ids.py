"""Prediction ids, and the hashed keys of the ids that callers choose.

A label's target is a 64-bit number of one of two kinds. An address (not negative) is where the row
lies in the ledger; a prediction's id contains it and a signature, so any worker can check an id
with no look-up. A key (negative) is the hash of an input id or event id, and is looked up in the
`KeyIndex`.
"""

import hmac
import re
import secrets
from collections.abc import Iterable, Sequence
from hashlib import blake2s
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_ID = re.compile("[0-9a-f]{51}")
_SIGNED = 35
_UNRECORDED = "unrecorded-"
_SIGN = -1 << 63


class DecodedId(NamedTuple):
    """The fields of a prediction id whose signature is valid."""

    model: int
    time: float
    address: int


class IdSigner:
    """Mints and verifies signed prediction ids, and hashes subjects.

    It signs with the keyring's first secret and accepts all, since other replicas may have signed
    with their own.
    """

    def __init__(self, keyring: Sequence[bytes]) -> None:
        self._ids = [blake2s(key=secret, digest_size=8, person=b"id") for secret in keyring]
        self._subjects = blake2s(key=keyring[0], digest_size=8, person=b"subject")

    def mint(self, model: int, time: float, address: int, count: int) -> list[str]:
        prefix, keyed = f"{model:08x}{int(time * 1000):011x}", self._ids[0]
        ids = []
        for place in range(address, address + count):
            text = f"{prefix}{place:016x}"
            signature = keyed.copy()
            signature.update(text.encode())
            ids.append(text + signature.hexdigest())
        return ids

    def verify(self, id_: str) -> DecodedId | None:
        """None unless the id was minted with one of these secrets."""
        id_ = id_.strip().lower()
        if not _ID.fullmatch(id_):
            return None
        for keyed in self._ids:
            signature = keyed.copy()
            signature.update(id_[:_SIGNED].encode())
            if hmac.compare_digest(signature.hexdigest(), id_[_SIGNED:]):
                return DecodedId(int(id_[:8], 16), int(id_[8:19], 16) / 1000, int(id_[19:35], 16))
        return None

    def subject(self, name: str) -> int:
        """A hash that cannot be matched to a list of names without the secret. Never 0."""
        keyed = self._subjects.copy()
        keyed.update(name.strip().encode())
        return int.from_bytes(keyed.digest()) or 1


def unrecorded_ids(count: int) -> list[str]:
    """For answers that are not in the ledger; feedback that names one is `unknown`."""
    return [_UNRECORDED + secrets.token_hex(12) for _ in range(count)]


def fresh_address() -> int:
    """The start of a range that no other writer uses, chosen without asking any of them."""
    return secrets.randbits(62) + 1


def looks_minted(id_: str) -> bool:
    """Whether some Evenhand gave this id out, as opposed to a caller of `/events`."""
    return bool(_ID.fullmatch(id_.strip().lower())) or id_.startswith(_UNRECORDED)


def input_keys(input_ids: Iterable[str]) -> NDArray[np.int64]:
    return _keys(input_ids, b"input")


def event_keys(ids: Iterable[str]) -> NDArray[np.int64]:
    return _keys(ids, b"event")


def namespaced_keys(model: int, keys: NDArray[np.int64]) -> NDArray[np.int64]:
    """The keys as the index holds them: mixed with the model's key, so versions share none."""
    return keys ^ (model * 0x9E3779B97F4A7C15 & ~_SIGN)


def _keys(names: Iterable[str], kind: bytes) -> NDArray[np.int64]:
    blank, digests = blake2s(digest_size=8, person=kind), []
    for name in names:
        digest = blank.copy()
        digest.update(name.strip().encode())
        digests.append(digest.digest())
    keys: NDArray[np.int64] = np.frombuffer(b"".join(digests), "<i8") | _SIGN
    return keys
