"""For scripts/api: prints the breaks that the changelog does not list, and fails if there are any.

usage: breaks.py CHANGES OLD NEW (signatures | rules REPORT | upgrades PATCH)

CHANGES is the changelog's section for the coming release. OLD and NEW are cargo-public-api's listings, in its order.
CONTRIBUTING.md says what a row must name.
"""

import re
import sys
from dataclasses import dataclass
from pathlib import Path

# The path of an item that belongs to a module, and not to a type or a trait.
FREE_ITEM = re.compile(r"(dart|dash|dash_algorithms)(::[a-z0-9_]+)*::\w+")
DECLARATION = re.compile(r"pub (?:(?:unsafe )?trait|struct|enum|union|type|mod|use) (\S+)")


def without_generics(text):
    text = text.replace("->", "")
    while True:
        text, count = re.subn(r"<[^<>]*>", "", text)
        if count == 0:
            return text


def name_of(path):
    """A path without its modules: ("Array", "new"), ("Array",) or ("sum",)."""
    segments = re.findall(r"\w+", path)
    for place, segment in enumerate(segments):
        if segment[0].isupper():
            return tuple(segments[place : place + 2])
    return tuple(segments[-1:])


@dataclass
class Break:
    text: str
    # What one row must name.
    names: list
    # The types, traits and modules without which the item could not stay.
    owners: list


def break_of_path(text, path):
    return Break(text, [name_of(path)], re.findall(r"\w+", path))


def break_of_impl(text, header):
    """An implementation is named by its trait and its type. A tuple, an array or a bare parameter has no name."""
    plain = without_generics(header).split("impl", 1)[1].split(" where ")[0]
    paths = [path.strip(" !&").removeprefix("mut ") for path in plain.split(" for ")]
    names = [name_of(path) for path in paths if re.fullmatch(r"\w+(::\w+)+|[a-z]\w+", path)]
    return Break(text, names, re.findall(r"\w+", header))


def path_in(line):
    plain = without_generics(line).split("pub ", 1)[1]
    keywords = r'const|async|unsafe|extern|"\w+"|fn|struct|enum|union|trait|type|mod|use|macro|mut|static'
    plain = re.sub(rf"^(({keywords}) )*", "", plain)
    return re.match(r"[\w:]*", plain)[0].rstrip(":")


def read_listing(path):
    """Each line, with the break that its loss would be."""
    items = {}
    trait_impl = None
    for line in Path(path).read_text().splitlines():
        if line.startswith("feature "):
            items[line] = Break(line, [(line.split("/")[1],)], [])
        elif re.match(r"(unsafe )?impl\b", line):
            items[line] = break_of_impl(line, line)
            trait_impl = line if " for " in without_generics(line).split(" where ")[0] else None
        elif trait_impl and not FREE_ITEM.fullmatch(path_in(line)):
            # The trait's own line covers a method.
            if not re.match(r"pub (\w+ )*fn ", line):
                text = f"{line}, in {trait_impl}"
                items[text] = break_of_impl(text, trait_impl)
        else:
            trait_impl = None
            items[line] = break_of_path(line, path_in(line))
    return items


def declared_in(listing):
    paths = [path_in(line) for line in listing if DECLARATION.search(line)]
    return {path.split("::")[-1] for path in paths if FREE_ITEM.fullmatch(path)}


def is_unseen(line, public_names):
    """No program may name our private and hidden traits, or call `Drop::drop`, but the listing has them."""
    found = re.search(r"impl (\S+) for ", without_generics(line))
    if found is None:
        return False
    trait = found[1]
    is_hidden = FREE_ITEM.fullmatch(trait) and trait.split("::")[-1] not in public_names
    return is_hidden or trait == "core::ops::drop::Drop"


def break_of_finding(text):
    """cargo-semver-checks words each rule in its own way, but most start with a kind of item and its path."""
    if found := re.match(r"(?:field|method) (\w+) of (?:struct|trait) (\w+)", text):
        return break_of_path(text, f"{found[2]}::{found[1]}")
    if found := re.match(r"type (\w+) (?:is no longer|no longer derives) (\w+)", text):
        return Break(text, [(found[1],), (found[2],)], [found[1]])
    kinds = "associated|constant|enum|feature|field|function|macro|method|mod|static|struct|trait|type|union|variant"
    subject = re.sub(rf"^((field|supertrait) \S+ of )?(({kinds}) )*", "", text)
    return break_of_path(text, subject.split()[0])


def read_report(path):
    findings = []
    for failure in Path(path).read_text().split("--- failure ")[1:]:
        lines = failure.split("Failed in:\n")[1].split("\n\n")[0].splitlines()
        findings += [break_of_finding(line.strip()) for line in lines]
    return findings


class Changelog:
    def __init__(self, path, gone):
        # The first cell of each row. The second holds the upgrade step, which names what to use instead.
        lines = Path(path).read_text().splitlines()
        cells = [re.split(r"(?<!\\)\|", line)[1] for line in lines if line.startswith("|")]
        self.rows = [self.names_in(cell) for cell in cells]
        self.gone = {name for name in gone if any((name,) in row for row in self.rows)}

    @staticmethod
    def names_in(cell):
        items = [without_generics(item).split("(")[0] for item in re.findall(r"`([^`]+)`", cell)]
        return {name_of(item) for item in items if re.fullmatch(r"[\w:]+!?", item)}

    def lists(self, change):
        def has(row, name):
            return name in row or all((segment,) in row for segment in name)

        if self.gone.intersection(change.owners):
            return True
        return bool(change.names) and any(all(has(row, name) for name in change.names) for row in self.rows)

    def is_named_in(self, code):
        words = set(re.findall(r"\w+", code))
        return any(name[-1] in words for row in self.rows for name in row)


def main(changes, old, new, check, file=None):
    old_items = read_listing(old)
    new_items = read_listing(new)
    old_names = declared_in(old_items)
    changelog = Changelog(changes, gone=old_names - declared_in(new_items))
    if check == "upgrades":
        hunks = re.findall(r"^@@ .*\n(?:[-+ \\].*\n)+", Path(file).read_text(), re.MULTILINE)
        strays = [hunk for hunk in hunks if not changelog.is_named_in(hunk)]
        for hunk in strays:
            print(f"this upgrade step is near no item that the changelog lists:\n{hunk}")
        return bool(strays)

    if check == "rules":
        breaks = read_report(file)
        if not breaks:
            return "cargo-semver-checks has failed without a finding"
    else:
        lost = [change for line, change in old_items.items() if line not in new_items]
        breaks = [change for change in lost if not is_unseen(change.text, old_names)]
    unlisted = [change for change in breaks if not changelog.lists(change)]
    for change in unlisted:
        wanted = " and ".join(f"`{'::'.join(name)}`" for name in change.names)
        print(f"no row names {wanted}: {change.text}")
    print(f"{len(breaks)} gone or changed, of which {len(unlisted)} are not listed")
    return bool(unlisted)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
