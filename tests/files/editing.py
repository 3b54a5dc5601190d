"""A file that Claude Code works on, recorded as its clients record it."""

import difflib

PATH = "/work/shop/retry.py"
START = "import time\n\n# The gateway allows three calls a second.\nRETRIES = 3\nDELAY = 3\n"
SECRET = "ghp_" + "a1B2c3D4e5" * 3 + "f6G7h8"


def module(lines, name="step"):
    return "".join(f"def {name}_{number}(basket): return basket.total * {number}\n" for number in range(lines))


class Disk:
    """`text` is the truth. Set it directly for a change that no record shows, as a formatter's."""

    def __init__(self, talk, text=START, path=PATH, *, original=True):
        self.talk, self.text, self.path, self.original = talk, text, str(path), original

    def edit(self, old, new, *, everywhere=False, **notes):
        takes_line_end = not new and not old.endswith("\n") and f"{old}\n" in self.text
        after = self.text.replace(old + "\n" * takes_line_end, new, -1 if everywhere else 1)
        arguments = {"file_path": self.path, "old_string": old, "new_string": new, "replace_all": everywhere}
        return self._change("Edit", arguments, after, oldString=old, newString=new, replaceAll=everywhere, **notes)

    def write(self, text):
        kind = "create" if self.text is None else "update"
        return self._change("Write", {"file_path": self.path, "content": text}, text, type=kind, content=text)

    def read(self, first=1, count=None, *, details=True):
        lines = self.text.split("\n")
        shown = lines[first - 1 :][:count]
        file = {"filePath": self.path, "content": "\n".join(shown), "startLine": first, "totalLines": len(lines)}
        output = "\n".join(f"{number:>6}→{line}" for number, line in enumerate(shown, first))
        arguments = {"file_path": self.path} | ({"offset": first, "limit": count} if count else {})
        self.talk.tool("Read", arguments, output, **({"toolUseResult": {"file": file}} if details else {}))
        return self

    def attach(self, kind):
        file = {"filePath": self.path, "content": self.text, "startLine": 1, "totalLines": self.text.count("\n") + 1}
        content = {"content": {"type": "text", "file": file}} if kind == "file" else {"snippet": ""}
        self.talk.append({"type": "attachment", "attachment": {"type": kind, "filename": self.path} | content})
        return self

    def _change(self, tool, arguments, after, **result):
        before, self.text = self.text, after
        result |= {"filePath": self.path, "originalFile": before if self.original else None}
        patch = [] if before is None else list(hunks(before, after))
        self.talk.tool(tool, arguments, "Updated.", toolUseResult=result | {"structuredPatch": patch})
        return self


def hunks(before, after):
    old, new = (text.removesuffix("\n").replace("\t", "  ").split("\n") if text else [] for text in (before, after))
    for group in difflib.SequenceMatcher(None, old, new).get_grouped_opcodes():
        lines = []
        for tag, old_start, old_end, start, end in group:
            lines += [f"-{line}" for line in old[old_start:old_end] if tag != "equal"]
            lines += [f"{' ' if tag == 'equal' else '+'}{line}" for line in new[start:end]]
        yield {"oldStart": group[0][1] + 1, "newStart": group[0][3] + 1, "lines": lines}
