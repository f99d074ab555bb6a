"""Which names mean this machine and no other."""

from ipaddress import ip_address


def is_loopback(host: str) -> bool:
    """Judged by the text alone: DNS can point any other name anywhere."""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
