"""Random trees and queries get the same answers from Moorage as from Placement, apart from Placement's faults."""

import json
import os
import random
from collections import Counter

from tests.placement import peer_server, random_fleets
from tests.placement.peer_scripts import contents

FLEETS = int(os.environ.get("MOORAGE_TEST_FLEETS", "4"))
QUERIES = 40


def normal(value):
    """Lists in replies have no order."""
    if isinstance(value, dict):
        return {key: normal(each) for key, each in value.items()}
    if isinstance(value, list):
        return sorted(map(normal, value), key=lambda each: json.dumps(each, sort_keys=True))
    return value


def ask(client, path, version, pairs):
    reply = client.get(path, params=pairs, headers=contents.at(version))
    assert reply.status_code == 200, (version, pairs, reply.text)
    return normal(reply.json())


def miscounts_when_isolating(pairs):
    """With `isolate`, the peer adds up amounts wrongly when the plain group and another want the same class."""
    classes = {name: {item.split(":")[0] for item in value.split(",")} for name, value in pairs if "resources" in name}
    plain = classes.pop("resources", set())
    return ("group_policy", "isolate") in pairs and any(plain & others for others in classes.values())


def isolated(peer, version, pairs):
    """What the peer should have said, from its answer without isolation."""
    relaxed = [(name, "none" if name == "group_policy" else value) for name, value in pairs]
    found = ask(peer, "/allocation_candidates", version, relaxed)["allocation_requests"]
    providers = ([ids[0] for suffix, ids in each["mappings"].items() if suffix] for each in found)
    return [each for each, ids in zip(found, providers, strict=True) if len(set(ids)) == len(ids)]


def compare_candidates(peer, moorage, fleet, version, pairs):
    """Returns which kind of comparison could be made."""
    ours = ask(moorage, "/allocation_candidates", version, pairs)
    has_mappings = int(version[2:]) >= 34
    pools = {each["uuid"] for each in fleet["providers"] if random_fleets.SHARING in each["traits"]}
    if miscounts_when_isolating(pairs):
        if not has_mappings:
            return "not comparable"
        theirs, kind = {"allocation_requests": isolated(peer, version, pairs)}, "same as the peer's, filtered"
    else:
        theirs, kind = ask(peer, "/allocation_candidates", version, pairs), "same"
    if all(ours[key] == theirs[key] for key in theirs):
        return kind if ours["allocation_requests"] else "both empty"

    # When pools alone serve the plain group, the peer keeps that choice for just one of the trees they serve.
    context = (version, pairs, fleet)
    assert "resources" in dict(pairs) and "group_policy" in dict(pairs), context
    assert all(each in ours["allocation_requests"] for each in theirs["allocation_requests"]), context
    for each in ours["allocation_requests"]:
        if each not in theirs["allocation_requests"]:
            assert pools.issuperset(each["mappings"][""]) if has_mappings else pools & set(each["allocations"]), context
    return "more than the peer's"


def test_candidates_and_provider_lists_match_the_peers(live, peer_url):
    outcomes = Counter()
    with (
        contents.connect(peer_url, peer_server.TOKEN) as peer,
        contents.connect(f"{live.url}/placement", live.token) as moorage,
    ):
        for seed in range(FLEETS):
            rng = random.Random(seed)
            fleet = random_fleets.fleet(rng)
            for client in (peer, moorage):
                contents.erase(client)
                contents.write(client, fleet)
            assert contents.read(moorage) == contents.read(peer)
            for _ in range(QUERIES):
                version, pairs = random_fleets.query(rng, fleet)
                outcomes[compare_candidates(peer, moorage, fleet, version, pairs)] += 1
                if plain := [pair for pair in pairs if pair[0] in ("resources", "required", "member_of", "in_tree")]:
                    lists = [ask(client, "/resource_providers", "1.39", plain) for client in (peer, moorage)]
                    theirs, ours = ({each["uuid"] for each in found["resource_providers"]} for found in lists)
                    assert ours == theirs, (plain, fleet)
    assert outcomes["same"] > FLEETS * QUERIES / 4
    assert outcomes["not comparable"] + outcomes["more than the peer's"] < FLEETS * QUERIES / 10
