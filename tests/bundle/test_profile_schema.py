"""Fails when a profile gains a field: give it a key in the schema and a row in docs/bundle.md."""

import json

from bundles import full

from stagemap.bundle.profile_schema import PROFILE
from stagemap.ir.file import File
from stagemap.ir.profile import Profile, Timing


def test_the_schema_has_every_field_of_a_profile():
    timings = [Timing("n", 0.5, 0.25)]
    profile = full(Profile, rows=timings, file=File("f"), unmatched=timings, runs=3, facts={"a": 1})
    assert PROFILE.read(json.loads(json.dumps(PROFILE.write(profile)))) == profile
