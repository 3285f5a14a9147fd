"""XMP packets: simple properties out of a camera's, and our own."""

import html
import re

_OUR_NAMESPACE = "urn:burstfuse:xmp:1.0/"
# The bias that the camera recorded, and the stops by which the file's own is lower.
CAMERA_BIAS, LIFT = "burstfuse:CameraExposureBias", "burstfuse:ExposureLift"
OUR_PACKET_START = (
    '<?xpacket begin="" id="W5M0MpCehiHzreSzNTczkc9d"?>\n<x:xmpmeta xmlns:x="adobe:ns:meta/" x:xmptk="burstfuse">'
)


def xmp_text(packet: bytes, name: str) -> str:
    """Return a property that is written as an attribute or as an element, or "" if there is none.

    >>> xmp_text(b'<a aux:LensID="7"><aux:Lens>A &amp; B</aux:Lens></a>', "aux:Lens")
    'A & B'
    """
    pattern = rf"""\s{name}\s*=\s*(?:"([^"<]*)"|'([^'<]*)')|<{name}>([^<]*)"""
    found = re.search(pattern, packet.decode(errors="replace"))
    return html.unescape("".join(found.groups(""))).strip() if found else ""


def xmp_packet(properties: dict[str, str], *, namespaces: str = "", elements: str = "") -> bytes:
    attributes = "".join(f'\n  {name}="{html.escape(value)}"' for name, value in properties.items())
    return f"""{OUR_PACKET_START}
<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
<rdf:Description rdf:about="" xmlns:burstfuse="{_OUR_NAMESPACE}" {namespaces}{attributes}>{elements}
</rdf:Description>
</rdf:RDF>
</x:xmpmeta>
<?xpacket end="w"?>""".encode()
