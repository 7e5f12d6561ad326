"""Send a message to a chat service, a mailbox or a plain webhook. An address is a secret, and is never shown."""

import html
import logging
import re
import threading
from collections.abc import Mapping
from typing import Any
from urllib.error import URLError

import msgspec

TIMEOUT_S = 10.0

_PLAIN = "json+"
"""Before an https address, it asks for the plain JSON whatever the host."""
_DISCORD = r"https://(?:\w+\.)?discord(?:app)?\.com/api/(?:v\d+/)?webhooks/"
_SERVICES = {
    "Teams": r"https://[\w.-]+\.(logic\.azure|powerplatform)\.[a-z.]+(:\d+)?/",
    "Google Chat": r"https://chat\.googleapis\.com/",
    "Discord": _DISCORD + r"\d+/[\w-]+/?(\?|$)",
    "Slack": r"https://hooks\.slack(-gov)?\.com/services/",
    "Mail": r"mailtos?://",
}
"""Apprise would claim many other https addresses by their look, and their owners expect the documented JSON."""
_WEBHOOK = "Webhook"
_NO_MENTIONS = str.maketrans({"@": "@\u200b", "<": "\u2039", ">": "\u203a", "[": "(", "]": ")"})


def service_of(address: str) -> str:
    """A name that may be shown.

    >>> service_of("https://example.org/hook"), service_of("mailtos://user:secret@example.org")
    ('Webhook', 'Mail')
    """
    named = next((name for name, start in _SERVICES.items() if re.match(start, address, re.I)), None)
    return named or ("Apprise" if re.match(r"(?!https?:)\w+://", address, re.I) else _WEBHOOK)


def send(address: str, title: str, lines: list[str], fields: Mapping[str, Any]) -> str | None:
    """Returns what went wrong, in words of our own: a library's may quote the address. A webhook gets `fields` too."""
    outcome: list[str | None] = []
    service, receiver = None, "the webhook"
    if (name := service_of(address)) != _WEBHOOK:
        service, receiver = _apprise_service(address), "the service"
        if service is None:
            return f"the address is not a whole one for {name}. Copy it again"

    def attempt() -> None:
        try:
            if service is None:
                # Chat services that show `text` read angle brackets as mentions and links.
                text = html.escape("\n".join([title, *lines]), quote=False)
                body = msgspec.json.encode({"text": text, **fields})
                outcome.append(_post(address.removeprefix(_PLAIN), body))
            else:  # Teams runs single lines together.
                outcome.append(_notify(service, title, ("\n\n" if name == "Teams" else "\n").join(lines)))
        except Exception as error:
            cause = error.reason if isinstance(error, URLError) else error
            outcome.append(f"{receiver} could not be reached ({type(cause).__name__})")

    # A socket's timeout starts again with each byte, and does not cover looking up the host.
    sender = threading.Thread(target=attempt, daemon=True)
    sender.start()
    sender.join(TIMEOUT_S)
    return outcome[0] if outcome else f"{receiver} did not answer in {TIMEOUT_S:g} seconds"


def _post(url: str, body: bytes) -> str | None:
    from urllib import request

    if not url.lower().startswith(("http://", "https://")):
        return "webhook_url must start with https://, http://, mailtos:// or another of Apprise's schemes"
    # With no handler for redirects, one is an error like any other status.
    opener = request.OpenerDirector()
    for handler in (request.ProxyHandler(), request.HTTPHandler(), request.HTTPSHandler()):
        opener.add_handler(handler)
    headers = {"Content-Type": "application/json", "User-Agent": "carecast"}
    with opener.open(request.Request(url, body, headers), timeout=2 * TIMEOUT_S) as answer:
        return None if answer.status // 100 == 2 else f"the webhook answered {answer.status}"


def _apprise_service(address: str) -> Any:
    import apprise

    logging.getLogger("apprise").propagate = False  # Its records quote addresses.
    asset = apprise.AppriseAsset(
        app_id="carecast",
        app_desc="carecast",
        app_url="",
        image_url_mask="",
        image_url_logo="",
        async_mode=False,
        http_redirects=False,
    )
    address = re.sub(f"^{_DISCORD}", "https://discord.com/api/webhooks/", address, flags=re.I)
    if (service := apprise.Apprise.instantiate(address, asset=asset)) is not None:
        service.overflow_mode = apprise.OverflowMode.SPLIT
    return service


def _notify(service: Any, title: str, body: str) -> str | None:
    import apprise

    with apprise.Apprise(service, asset=service.asset).notify(
        body.translate(_NO_MENTIONS),
        title,
        apprise.NotifyType.WARNING,
        body_format=apprise.NotifyFormat.TEXT,
        log_level=logging.WARNING,
    ) as result:
        if result:
            return None
        status = re.search(r"\berror=(\d{3})\b", " ".join(entry.message for entry in result.logs()))
    return (
        f"the service answered {status[1]}" if status else "the service refused it, or could not be reached"
    )
