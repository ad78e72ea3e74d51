"""Guards against decompression bombs by limiting how far a compressed file may expand."""

import io
from collections import deque
from typing import IO, Any

from glossax import limits

_CHUNK_BYTES = 2**18


class Limited(io.RawIOBase):
    """A decompressed stream that raises if the file expands too far.

    It decompresses a fixed-size stretch of the compressed file ahead of the reader, so it raises early. The limit
    applies to each stretch and not to the whole file, so a real corpus may have any size.
    """

    def __init__(self, stream: IO[bytes], stored: IO[bytes], place: str) -> None:
        """`stored` is the compressed file, and `stream` yields its decompressed contents."""
        self._stream, self._stored, self._place = stream, stored, place
        self._chunks: deque[memoryview] = deque()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not self._chunks:
            self._read_stretch()
        if not self._chunks:
            return 0
        chunk = self._chunks.popleft()
        count = min(len(buffer), len(chunk))
        buffer[:count] = chunk[:count]
        if count < len(chunk):
            self._chunks.appendleft(chunk[count:])
        return count

    def _read_stretch(self) -> None:
        stretch = limits.EXPANDED_BYTES // limits.EXPANSION
        end, size = self._stored.tell() + stretch, 0
        while self._stored.tell() < end and (chunk := self._stream.read(_CHUNK_BYTES)):
            size += len(chunk)
            limits.check_expansion(size, stretch, self._place)
            self._chunks.append(memoryview(chunk))
