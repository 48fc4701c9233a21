"""Just enough of H.264 to tell which packets no other frame depends on."""

_SLICE, _SEI, _DELIMITER = 1, 6, 9


def is_disposable(packet: bytes, extradata: bytes) -> bool:
    """Whether the packet is well formed, and holds only slices with nal_ref_idc 0 and notes about them."""
    if len(extradata) < 5 or extradata[0] != 1:  # not the length-prefixed form of MP4 and Matroska
        return False
    length_bytes, place, headers = 1 + (extradata[4] & 3), 0, set()
    while place + length_bytes < len(packet):
        headers.add(packet[place + length_bytes])  # nal_ref_idc in bits 5 and 6, the type below them
        place += length_bytes + int.from_bytes(packet[place : place + length_bytes], "big")
    return place == len(packet) and _SLICE in headers and headers <= {_SLICE, _SEI, _DELIMITER}
