import math
import random

import pytest

from edge_agent.core.sampler import Sampler, TagRule
from edge_agent.durations import SECOND_NS as S
from edge_agent.tags import LinkStatus, Quality, Reading

RULES = [TagRule("feed", "dcs"), TagRule("dp", "broker", stale_after_ns=10 * S)]


@pytest.fixture
def sampler():
    sampler = Sampler(RULES)
    for connection, tag in (("dcs", "feed"), ("broker", "dp")):
        sampler.link(LinkStatus(connection, 1000 * S))
        sampler.take(Reading(tag, 5.0, Quality.GOOD, 0))
    return sampler


def frame(sampler, second):
    return sampler.frame_at(second * S, 0, 0, S)


def test_tags_are_bad_until_they_report():
    sampler = Sampler(RULES)
    sampler.link(LinkStatus("dcs", S))
    assert frame(sampler, 0).reasons == {
        "feed": "has not reported yet",
        "dp": 'has no link ("broker": not connected yet)',
    }


def test_a_steady_tag_holds_while_a_silent_one_goes_stale(sampler):
    assert frame(sampler, 10).values.tolist() == [5.0, 5.0]
    late = frame(sampler, 11)
    assert late.values[0] == 5.0 and math.isnan(late.values[1])
    assert late.reasons == {"dp": "is stale (nothing for 10s)"}


def test_a_lease_that_is_not_renewed_makes_the_tags_bad(sampler):
    assert "not answering" in frame(sampler, 1001).reasons["feed"]


def test_after_a_lost_link_each_tag_must_report_again(sampler):
    sampler.link(LinkStatus.down("dcs", "refused"))
    assert "refused" in frame(sampler, 1).reasons["feed"]
    sampler.link(LinkStatus("dcs", 1000 * S))
    assert frame(sampler, 2).qualities.tolist() == [Quality.BAD, Quality.GOOD]


@pytest.mark.parametrize("reading", [(math.inf, Quality.GOOD), (math.nan, Quality.UNCERTAIN), (7.0, Quality.BAD)])
def test_a_bad_or_non_finite_number_never_reaches_a_frame(sampler, reading):
    sampler.take(Reading("feed", *reading, S))
    assert math.isnan(frame(sampler, 1).values[0]) and frame(sampler, 1).qualities[0] == Quality.BAD


def test_a_reload_keeps_only_readings_that_stay_on_their_connection(sampler):
    sampler.reconfigure([TagRule("dp", "dcs"), TagRule("feed", "dcs")])
    sampler.take(Reading("removed", 1.0, Quality.GOOD, 0))
    assert frame(sampler, 1).reasons == {"dp": "has not reported yet"}
    assert frame(sampler, 1).values[1] == 5.0


def test_skew_is_taken_from_changes_and_not_from_a_first_value():
    sampler = Sampler(RULES)
    sampler.take(Reading("feed", 1.0, Quality.GOOD, 0, source_ns=0))
    assert sampler.skews(S, 500 * S) == {}
    sampler.take(Reading("feed", 2.0, Quality.GOOD, S, source_ns=560 * S))
    assert sampler.skews(2 * S, 501 * S) == {"dcs": 60.0}


@pytest.mark.parametrize("seed", range(10))
def test_a_frame_does_not_depend_on_the_frames_before_it(seed):
    rules = [TagRule("a", "plc", 3), TagRule("b", "plc"), TagRule("lab", "lims", 9, occasional=True)]
    chance, sampler, heard = random.Random(seed), Sampler(rules), []
    for now in range(150):
        rule, quality = chance.choice(rules), chance.choice([Quality.GOOD, *Quality])
        if chance.random() < 0.3:
            news = [LinkStatus(rule.connection, chance.choice([None, now + 5, now + 50]), chance.choice("xy"))]
        else:
            news = [Reading(rule.tag, now, quality, now, chance.choice([None, now]), chance.choice([None, "p", "q"]))]
        heard += news
        fresh = Sampler(rules)
        for one, said in ((sampler, news), (fresh, heard)):
            for word in said:
                (one.link if isinstance(word, LinkStatus) else one.take)(word)
        if chance.random() < 0.6:
            assert repr(fields_of(sampler.frame_at(now, 0, 0, 1))) == repr(fields_of(fresh.frame_at(now, 0, 0, 1)))


def fields_of(frame):
    return frame.values, frame.qualities, sorted(frame.reasons.items()), frame.stamps_ns
