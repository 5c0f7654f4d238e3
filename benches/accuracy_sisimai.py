#!/usr/bin/env python3
"""Answers `classify --json FILE...` with Sisimai's verdicts, so that one scorer can measure both programs.

Needs Debian's libsisimai-perl. Its reasons are mapped to bouncebox's classes as docs/accuracy.md describes.
"""

import json
import subprocess
import sys

DUMP_EACH = 'for (@ARGV) { print eval { Sisimai->dump($_, delivered => 1) } || "[]", "\\n" }'
CLASS_OF_REASON = {
    **dict.fromkeys(["userunknown", "hostunknown", "hasmoved", "notaccept", "suspend"], "hard"),
    **dict.fromkeys(["mailboxfull", "expired", "networkerror", "systemerror", "systemfull"], "soft"),
    **dict.fromkeys(["toomanyconn", "speeding"], "soft"),
    **dict.fromkeys(["undefined", "onhold"], "unknown"),
    "feedback": "complaint",
    "delivered": "delivered",
}


def class_of(bounce: dict[str, str]) -> str:
    if bounce["action"] == "delayed":
        return "delayed"
    if str(bounce["replycode"] or bounce["deliverystatus"]).startswith("4"):
        return "soft"
    return CLASS_OF_REASON.get(bounce["reason"], "block")


def main() -> None:
    if sys.argv[1:3] != ["classify", "--json"]:
        sys.exit(__doc__)
    paths = sys.argv[3:]
    dumps = subprocess.run(["perl", "-MSisimai", "-e", DUMP_EACH, *paths], stdout=subprocess.PIPE, check=True)
    for path, dump in zip(paths, dumps.stdout.splitlines(), strict=True):
        bounces = json.loads(dump.decode(errors="replace"))
        counted = [b for b in bounces if b["reason"] != "vacation" and b["feedbacktype"] != "auth-failure"]
        recipients = [{"address": bounce["recipient"], "class": class_of(bounce)} for bounce in counted]
        print(json.dumps({"source": path, "recipients": recipients}))


if __name__ == "__main__":
    main()
