"""Conversion between dataclasses and versioned JSON documents, in the formats of schema.py."""

import hashlib
import re
from dataclasses import fields, is_dataclass
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import msgspec
import numpy as np

from slopelab.data.dataset import DroppedRows
from slopelab.errors import SlopelabError
from slopelab.features.encodings import Encoding, UnloadedEncoding, resolve_encoding
from slopelab.features.feature_map import FeatureMap
from slopelab.reporting.text.diagnostics import Interface, format_diagnostic, format_diagnostics
from slopelab.settings.components import TARGET_KEY
from slopelab.settings.serialization import to_config
from slopelab.storage import atomic
from slopelab.storage.migrations import migrate_document
from slopelab.storage.registry import get_schema
from slopelab.storage.schema import FORMAT_VERSION, ComponentConfig, Document, NullableArray

UNCHANGED_TYPES = {float, int, str, bool, type(None), np.ndarray}
MAX_INDENTED_BYTES = 2**24  # larger documents are written compactly
NUMBER_LIST_PATTERN = re.compile(rb'\[\n[^\[\]{}"]*\]')


def to_builtins(value: Any) -> Any:
    """Convert `value` to dicts, lists, strings and numbers, without applying a schema."""
    return msgspec.to_builtins(value, enc_hook=_encode_custom_type)


def to_json(value: Any) -> bytes:
    """Encode `value` as indented JSON, without applying a schema. NaN and infinity become null."""
    return _indent_json(msgspec.json.encode(value, enc_hook=_encode_custom_type))


def compute_fingerprint(*values: Any) -> str:
    """Return the SHA-256 of the JSON encoding of `values`, in hexadecimal."""
    return hashlib.sha256(msgspec.json.encode(to_builtins(values))).hexdigest()


def compute_file_fingerprint(path: Path) -> str:
    """Hash a stored document without migrating it, so that new formats do not change the hash."""
    document = msgspec.json.decode(path.read_bytes())
    del document["format_version"]
    return compute_fingerprint(document)


def to_document(value: Any, interface: Interface = "cli") -> Document:
    """Return the stored form of `value`, with its notes worded for `interface`."""
    return to_builtins(_to_struct(value, interface))


def save_document(path: Path, value: Any) -> None:
    """Write `value`, an instance of a class in registry.py, in the current format."""
    struct = _to_struct(value)
    members = {
        field.encode_name: getattr(struct, field.name) for field in msgspec.structs.fields(struct)
    }
    content = to_json({"format_version": FORMAT_VERSION} | members)
    with atomic.replace_file(path) as temporary_path, temporary_path.open("wb") as file:
        file.writelines([content, b"\n"])


def load_document[T](path: Path, document_class: type[T]) -> T:
    """Read, migrate and validate a document. Raise `SlopelabError` if it is corrupt or too new."""
    document_schema = get_schema(document_class)
    try:
        document = msgspec.json.decode(path.read_bytes(), type=dict)
        version = msgspec.convert(document.get("format_version"), int)
        if version <= FORMAT_VERSION:
            document = migrate_document(document, document_schema, version)
            return _convert(_convert(document, document_schema), document_class)
    except (ValueError, LookupError, TypeError, ArithmeticError, msgspec.MsgspecError) as error:
        raise make_corrupt_file_error(path, error) from None
    raise SlopelabError(
        f"{path} is from a newer slopelab (format {version}; this one reads up to "
        f"{FORMAT_VERSION}). Upgrade slopelab."
    )


def make_corrupt_file_error(path: Path, cause: object) -> SlopelabError:
    """Return the error for a stored file that fails validation."""
    return SlopelabError(
        f"{path} is damaged, or is not the file expected ({cause}). Rerun the command that made it."
    )


def _indent_json(content: bytes) -> bytes:
    """Indent `content`, leaving each list of numbers on one line."""
    if len(content) > MAX_INDENTED_BYTES:
        return content
    return NUMBER_LIST_PATTERN.sub(
        lambda match: b"[" + b" ".join(match[0][1:-1].split()) + b"]",
        msgspec.json.format(content, indent=2),
    )


def _to_struct(value: Any, interface: Interface = "cli") -> Any:
    return _convert(_prepare_value(value, interface, {}), get_schema(type(value)))


def _prepare_value(value: Any, interface: Interface, shared_copies: dict[int, Any]) -> Any:
    """Copy `value` with Python scalars in place of NumPy's, which msgspec rejects.

    `shared_copies` memoises, by id, the objects that the models of many groups have in common.
    """
    value_type: type = type(value)
    if value_type in UNCHANGED_TYPES:
        return value
    field_names = _get_field_names(value_type)
    if field_names is not None:
        if id(value) in shared_copies:
            return shared_copies[id(value)]
        copy = SimpleNamespace()
        members = vars(copy)
        for name in field_names:
            member = getattr(value, name)
            is_unchanged = type(member) in UNCHANGED_TYPES  # checked here to save a call
            members[name] = (
                member if is_unchanged else _prepare_value(member, interface, shared_copies)
            )
        # Diagnostics are stored with their messages, for programs that read the files.
        if "diagnostics" in members:
            members["notes"] = format_diagnostics(value.diagnostics, interface)
        elif value_type is DroppedRows:
            members["reason"] = format_diagnostic(value.cause, interface)
        elif value_type is FeatureMap:
            shared_copies[id(value)] = copy
        return copy
    if isinstance(value, list | tuple):
        return [_prepare_value(element, interface, shared_copies) for element in value]
    return value.item() if isinstance(value, np.generic) else value


@cache
def _get_field_names(value_type: type) -> list[str] | None:
    """Return a dataclass's field names, or None for a type that is not stored field by field."""
    if issubclass(value_type, Encoding) or not is_dataclass(value_type):
        return None
    return [field.name for field in fields(value_type)]


def _convert[T](value: Any, target_type: type[T]) -> T:
    return msgspec.convert(value, target_type, from_attributes=True, dec_hook=_decode_custom_type)


def _encode_custom_type(value: Any) -> Any:
    return value.config if isinstance(value, ComponentConfig) else value.tolist()


def _decode_custom_type(target_type: Any, value: Any) -> Any:
    """Convert `value` to a type that msgspec does not support: a component or a numeric array."""
    if target_type is ComponentConfig:
        return ComponentConfig(dict(to_config(value)))
    if target_type is Encoding:
        if TARGET_KEY in value.config:  # loading a file must not import the code that it names
            return UnloadedEncoding(value.config)
        return resolve_encoding(value.config)
    if target_type is NullableArray:
        return np.asarray(value, float).view(NullableArray)
    array = np.asarray(value)
    if array.dtype.kind not in "if" or array.ndim == 0:
        raise ValueError("Expected an array of numbers")
    return array
