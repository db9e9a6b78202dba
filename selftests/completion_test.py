#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""The installed bash completion, called as bash would call it."""

import re
import shutil
import tempfile
from pathlib import Path

from lab import Lab
from lab.namespace import run
from lib import ktap
from lib.ktap import equal

LIBRARY = Path("/usr/share/bash-completion/bash_completion")
DRIVER = """
source "$1"; source "$2"; cd "$3"
compopt() { :; }
COMP_LINE=$4 COMP_POINT=${#4}
read -ra COMP_WORDS <<<"$4"
[[ $4 != *' ' ]] || COMP_WORDS+=('')
COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
complete -p "${COMP_WORDS[0]}" >/dev/null && _hornet "${COMP_WORDS[0]}" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
printf '%s\\n' "${COMPREPLY[@]}"
"""


@ktap.fixture
def offers():
    if not LIBRARY.exists():
        ktap.skip("bash-completion is not installed")
    installed = Path(shutil.which("hornet")).parents[1] / "share/bash-completion/completions"
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "a.file").touch()
        Path(folder, "a.folder").mkdir()

        def ask(line):
            result = run("bash", "-c", DRIVER, "-", LIBRARY, installed / line.split()[0], folder, line)
            equal(result.stderr, "")
            return set(result.stdout.split())

        yield ask


def test_every_object_is_offered(offers):
    objects = set(re.findall(r"^  ([a-z]\S*)", run("hornet", "help").stdout, re.MULTILINE))
    assert "restore" in objects
    for line in "hornet ", "hornet -j -n lab ", "hornet help ":
        equal(offers(line), objects)


def test_words_follow_the_synopsis(offers):
    for line, words in {
        "hornet netw": "network",
        "hornet -s network ": "help show create invite join set members leave",
        "hornet network set ": "period",
        "hornet network set period ": "",
        "hornet network set period 60 ": "secret",
        "hornet attest trust add ": "maker image firmware",
        "hornet clock ": "help show step advance",
        "hornet clock step 5 ": "",
        "hornet device set hornet0 paths ": "single pool packet",
        "hornet init relay nickname a ipsec ": "yes no",
        "hornet init relay bandwidth ": "",
        "hornet ota router access is": "issuer",
        "hornet service add web --port 80 --": "--port --to",
        "hornet ping a.anon pa": "pad path path-length paths",
        "hornet restore a.file replace ad": "address",
        "hornet doctor mtu re": "reload reachability",
        "hornet nonsense ": "",
        "hornet --n": "--netns",
        "hornetd --p": "--pid-file",
        "hornet-dir -d --l": "--log",
    }.items():
        equal((line, offers(line)), (line, set(words.split())))


def test_files_programs_and_namespaces(offers):
    for line in "hornet backup a", "hornet key renew secret ", "hornetd --log ":
        equal((line, offers(line)), (line, {"a.file", "a.folder"}))
    equal(offers("hornet init client descriptors "), {"a.folder"})
    assert "hornetd" in offers("hornet exec horn")
    netns = ktap.use(Lab("one"))["one"].netns
    equal(offers(f"hornet -n {netns[:-1]}"), {netns})


ktap.main()
