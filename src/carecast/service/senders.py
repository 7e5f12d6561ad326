"""The listener's settings: who may send, over what, and how their messages are read."""

import ipaddress
import ssl
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import msgspec

from carecast.errors import InputError
from carecast.tabular.options import ReadOptions
from carecast.workspace import Workspace

if TYPE_CHECKING:
    from carecast.workspace.workspace import MessageFeed


class MllpSettings(ReadOptions, frozen=True, kw_only=True, omit_defaults=True):
    table = "mllp"

    senders: tuple[str, ...] = ()
    """The addresses and networks that may connect."""
    certificate: str | None = None
    """A PEM file, which turns on TLS 1.2 or later. A relative path starts in the workspace."""
    private_key: str | None = None
    """A PEM file with no password. The key may instead be in the certificate's file."""
    client_ca: str | None = None
    """A PEM file. Senders then need a certificate that it has signed."""
    unencrypted: bool = False
    """Allow plain MLLP from other machines, for use inside a VPN."""
    hospital: str | dict[str, str] | None = None
    """The registered id for each name in MSH-4, or one id for all messages. Otherwise MSH-4 must be a registered
    id."""
    longest_quiet_h: Annotated[float, msgspec.Meta(gt=0, le=168)] = 6
    """How long silence on an open connection counts as nobody coming."""

    def __post_init__(self) -> None:
        super().__post_init__()
        for sender in self.senders:
            try:
                ipaddress.ip_network(sender, strict=False)
            except ValueError:
                raise ValueError(
                    'senders takes addresses and networks, such as "10.1.2.3" and "10.1.0.0/16"'
                ) from None
        if (self.private_key or self.client_ca) and not self.certificate:
            raise ValueError("private_key and client_ca need a certificate")

    @property
    def files(self) -> list[str]:
        return [name for name in (self.certificate, self.private_key, self.client_ca) if name]


class Senders:
    """The settings, checked and ready for use on a listener at `host`."""

    def __init__(self, workspace: Workspace, host: str) -> None:
        self.workspace, self.settings = workspace, workspace.settings(MllpSettings)
        settings = self.settings
        self._networks = [ipaddress.ip_network(each, strict=False) for each in settings.senders]
        if not ipaddress.ip_address(host).is_loopback:
            if not (settings.senders or settings.client_ca):
                raise self._mistake(
                    "Other machines can reach the listener. Say which may send, with senders or client_ca"
                )
            if not (settings.certificate or settings.unencrypted):
                raise self._mistake(
                    "Messages would travel unencrypted. Set certificate, or inside a VPN unencrypted = true,"
                )
        self._stamp = self._read_stamp()
        self.tls = self._tls() if settings.certificate else None
        self.new_feed()  # A mistake in the reading options shows now, and not with the first message.

    @property
    def outdated(self) -> bool:
        return self._stamp != self._read_stamp()

    def allows(self, host: str) -> bool:
        address = ipaddress.ip_address(host)
        return not self._networks or any(address in network for network in self._networks)

    def new_feed(self) -> "MessageFeed":
        return self.workspace.message_feed(
            name="MLLP", hospital=self.settings.hospital, **self.settings.keywords
        )

    def _path(self, name: str | None) -> Path | None:
        return self.workspace.folder / name if name else None

    def _read_stamp(self) -> list[int]:
        paths = [
            self.workspace.settings_file,
            *(self.workspace.folder / name for name in self.settings.files),
        ]
        return [path.stat().st_mtime_ns for path in paths if path.exists()]

    def _tls(self) -> ssl.SSLContext:
        settings, context = self.settings, ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.minimum_version = ssl.TLSVersion.TLSv1_2
        try:
            # With no password at all, OpenSSL would wait for one at the terminal.
            context.load_cert_chain(
                str(self._path(settings.certificate)), self._path(settings.private_key), ""
            )
            if settings.client_ca:
                context.load_verify_locations(self._path(settings.client_ca))
                context.verify_mode = ssl.CERT_REQUIRED
        except OSError:
            raise self._mistake(
                "A TLS file cannot be read, or the key has a password or is not the certificate's. Name PEM files "
                "in certificate, private_key and client_ca"
            ) from None
        return context

    def _mistake(self, words: str) -> InputError:
        return InputError(f"{words} under [mllp].", source=self.workspace.settings_file)
