"""What the model says: whole words that depend on the prompt, or a tool call if it is asked for one."""

import os
import zlib
from pathlib import Path

from tokenizers import Tokenizer

CALL_TRIGGER = "CALLTOOL"  # near the prompt's end
END_POSITION = int(os.environ.get("REPLY_TOKENS", 0)) - 1  # an agent needs replies that end by themselves
HERMES_CALL = (
    'Let me look.<tool_call>\n{"name": "read_file", "arguments": {"path": "main.go"}}\n</tool_call><|im_end|>'
)


class Replies:
    def __init__(self, model_folder: str) -> None:
        self._tokenizer = Tokenizer.from_file(str(Path(model_folder) / "tokenizer.json"))
        self._call: list[int] = self._tokenizer.encode(HERMES_CALL).ids
        # A word with its leading space is the same token when the reply comes back as text.
        self._words: list[int] = sorted(
            token
            for text, token in self._tokenizer.get_vocab().items()
            if text[0] == "Ġ" and len(text) > 3 and text[1:].isascii() and text[1:].isalpha()
        )[:4096]

    def seed(self, prompt: list[int]) -> int | None:
        """Returns what fixes the reply to a prompt, which is None for a tool call."""
        if CALL_TRIGGER in self._tokenizer.decode(prompt[-40:]):
            return None
        return zlib.crc32(repr(prompt[-32:]).encode())

    def token(self, seed: int | None, position: int) -> int:
        if seed is None:
            return self._call[position % len(self._call)]
        if position == END_POSITION:
            return self._call[-1]
        return self._words[zlib.crc32(b"%d" % position, seed) % len(self._words)]
