"""The formatter of each diagnostic code."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal

from slopelab.diagnostics import Diagnostic, DiagnosticCode

# Whether advice names command-line options or Python arguments.
type Interface = Literal["cli", "python"]
type Formatter = Callable[..., str]

FORMATTERS: dict[DiagnosticCode, Formatter] = {}


def register_formatter[F: Formatter](code: DiagnosticCode) -> Callable[[F], F]:
    """Register a function of the interface and, by keyword, the parameters of `code`."""

    def register(formatter: F) -> F:
        FORMATTERS[code] = formatter
        return formatter

    return register


def register_template(code: DiagnosticCode, template: str, *, python: str | None = None) -> None:
    """Register a `str.format` template for `code`. `python` replaces it for Python callers."""
    templates = {"cli": template, "python": python or template}
    FORMATTERS[code] = lambda interface, **parameters: templates[interface].format(**parameters)


def format_diagnostic(diagnostic: Diagnostic, interface: Interface = "cli") -> str:
    """Return the message of `diagnostic`, with advice that applies to `interface`."""
    return FORMATTERS[diagnostic.code](interface, **diagnostic.parameters)


def format_diagnostics(
    diagnostics: Iterable[Diagnostic], interface: Interface = "cli"
) -> list[str]:
    """Return the message of each diagnostic."""
    return [format_diagnostic(diagnostic, interface) for diagnostic in diagnostics]


def format_cause(cause: Mapping[str, Any], interface: Interface) -> str:
    """Return the message of a diagnostic that is nested in another's parameters."""
    return format_diagnostic(Diagnostic(**cause), interface)


register_template("legacy_note", "{text}")
