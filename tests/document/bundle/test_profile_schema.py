"""Fails when a profile gains a field: give it a key in the schema and a row in docs/bundle.md."""

import json

from bundles import full

from stagemap.document.bundle.profile_schema import PROFILE
from stagemap.ir.file import File
from stagemap.ir.profile import Profile, Timing


def test_the_schema_has_every_field_of_a_profile():
    timings = [Timing("n", 0.5, 0.25, 0.125, "cpu", "launch"), Timing("m", 1.0)]
    fields = {"rows": timings, "file": File("f"), "unmatched": timings[::-1], "runs": 3, "facts": {"a": 1}}
    profile = full(Profile, **fields, other_shapes=[Profile(timings, File("f"))])
    assert PROFILE.read(json.loads(json.dumps(PROFILE.write(profile)))) == profile


def test_rows_keep_the_three_cells_that_the_first_release_reads():
    profile = Profile([Timing("n", 0.5, 0.25, 0.125, "cpu", "wait")], File("f"))
    assert PROFILE.write(profile)["rows"] == [["n", 0.5, 0.25]]
