"""Holds out whole sites, so that a test score is about sites that training never saw."""

import hashlib
from collections import Counter
from collections.abc import Sequence

from weblica.core.errors import InputError
from weblica.core.task import Task


def held_out_sites(tasks: Sequence[Task], sites: Sequence[str], size: float, seed: int) -> set[str]:
    """The sites to hold out for testing. `sites` has the site of each task.

    A `size` below 1 is a share of the sites, and any other their number. Sites are drawn by a hash of seed and name, so
    the order of the tasks does not matter.
    """
    groups = _site_groups(tasks, sites)
    sizes = Counter(groups.values())
    if len(sizes) < 2:
        raise InputError("These tasks are on fewer than two sites, so none can be held out. Add tasks on other sites.")
    if not (0 < size < 1 or (1 <= size < len(groups) and size == int(size))):
        raise InputError(
            f"Cannot hold out {size:g} of {len(groups):,} sites. Give a share below 1, or a smaller count."
        )
    missing = size if size >= 1 else max(1, round(size * len(groups)))
    drawn = set()
    order = sorted(sizes, key=lambda site: hashlib.sha256(f"{seed} {site}".encode(errors="replace")).digest())
    for root in order[:-1]:  # one group always stays for training
        if missing > 0:
            drawn.add(root)
            missing -= sizes[root]
    return {site for site, root in groups.items() if root in drawn}


def _site_groups(tasks: Sequence[Task], sites: Sequence[str]) -> dict[str, str]:
    """Groups the sites that a parent and its children tie together, by union-find.

    Each site maps to its group's root, which is the first by name.
    """
    links = {site: site for site in sites}

    def root(site: str) -> str:
        while links[site] != site:
            links[site] = links[links[site]]
            site = links[site]
        return site

    family_site = {task.id: site for task, site in zip(tasks, sites, strict=True)}
    for task, site in zip(tasks, sites, strict=True):
        if task.parent:
            first, second = sorted((root(site), root(family_site.setdefault(task.parent, site))))
            links[second] = first
    return {site: root(site) for site in links}
