"""One queue over several simulated sites, of which an open project may hold only the heads."""

import shutil
from collections import Counter

import numpy as np
import pytest
import shapely

import regions
import scenes
import terrablink
from terrablink.project import Filter
from terrablink.project.log.journal import Journal
from terrablink.project.storage import heads
from terrablink.project.storage.store import Store

DEPTH = 8


@pytest.fixture
def shallow(monkeypatch):
    """Each site's head is `DEPTH` cues, as if there were very many sites."""
    monkeypatch.setattr(heads, "PARAMS", heads.HeadParams(budget=0, min_depth=DEPTH))


@pytest.fixture
def region(shallow, countries):
    assert len(countries.listed()) == 3 * DEPTH < countries.count_waiting()
    return countries


@pytest.fixture(scope="module")
def shadowed_sites(tmp_path_factory):
    """Two sites with the same many shadows, and a third that has them in fewer bands."""
    folder, pair = tmp_path_factory.mktemp("shadows"), scenes.shadowed_pair()
    sites = {}
    for name, bands in {"mexico": 4, "zambia": 4, "norway": 3}.items():
        (folder / name).mkdir()
        dates = (image[:bands] for image in pair)
        sites[name] = [
            scenes.write(folder / name / f"{day}.tif", image, names=scenes.BANDS[:bands], place=regions.PLACES[name])
            for day, image in zip(regions.DAYS, dates, strict=True)
        ]
    terrablink.detect(sites, folder / "shadows.blink").close()
    return folder / "shadows.blink"


@pytest.fixture
def shadows(shadowed_sites, tmp_path):
    with terrablink.open(shutil.copytree(shadowed_sites, tmp_path / "shadows.blink")) as opened:
        yield opened


def is_shadow(cue):
    x, y = scenes.UTM["transform"] @ (~regions.PLACES[cue.site]["transform"] @ (cue.x, cue.y))
    return scenes.is_shadow(type(cue)(**vars(cue) | {"x": x, "y": y}))


def count_shadows(project, site):
    return sum(is_shadow(project.cue(one)) for one in project.listed(Filter(site=site)).take(slice(20)))


def deepest(project, site):
    return [cue for cue in project.queue() if cue.site == site][-1].id


def test_the_clearings_of_all_sites_come_before_any_noise(countries):
    first = countries.queue(4)
    assert Counter(cue.site for cue in first) == {site: len(at) for site, at in regions.CLEARINGS.items()}
    assert all(cue.area_m2 == pytest.approx(regions.CLEARING_M2, rel=0.3) for cue in first)


def test_one_label_sinks_a_kind_at_every_site_with_the_same_bands(shadows):
    assert shadows.band_groups() == [["mexico", "zambia"], ["norway"]]
    before, apart = count_shadows(shadows, "zambia"), list(shadows.listed(Filter(site="norway")))
    shadow = next(cue for cue in shadows.queue() if cue.site == "mexico" and is_shadow(cue))
    assert shadows.label(shadow.id, "shadow", "ignore").moved_down > 40
    assert count_shadows(shadows, "zambia") <= 2 < 10 < before
    assert list(shadows.listed(Filter(site="norway"))) == apart
    assert "other bands" in " ".join(shadows.why(apart[0]))


def test_a_group_claims_cues_at_every_site_with_the_same_bands(shadows):
    shadow = next(cue for cue in shadows.queue() if cue.site == "mexico" and is_shadow(cue))
    shadows.label(shadow.id, "shadow", "ignore")
    confident = shadows.confident("shadow")
    assert set(confident.sites) == {"mexico", "zambia"}
    assert all(is_shadow(shadows.cue(one)) for one in confident)
    assert shadows.board_row(shadows.find_group("shadow"), 4).claimed >= len(confident)
    assert "norway" in {shadows.cue(one).site for one in shadows.board_row(None, 8).recommended}
    shadows.accept("shadow", confident)
    assert shadows.progress()["zambia"].labelled == len(confident.at_site("zambia"))


def test_features_of_other_bands_are_never_mixed(shadows):
    cues = shadows.all_cues()
    space, in_norway = shadows.grouping_space(), cues.sites == "norway"
    assert not (space[in_norway].any(axis=0) & space[~in_norway].any(axis=0)).any()
    assert [len(shadows.features(cues.take(own)).layout.channels) for own in (in_norway, ~in_norway)] == [3, 4]
    with pytest.raises(terrablink.Error, match="different bands"):
        shadows.features(cues)


def test_a_label_lowers_the_cues_beside_it_only_at_its_own_site(shadows):
    """The two sites are twins, so the label's twin lies at the same pixel."""
    own, twin = (shadows.listed(Filter(site=site))[0] for site in ("mexico", "zambia"))
    shadows.label(own, "new", "important")
    assert shadows.listed(Filter(site="zambia"))[0] == twin


def test_the_counts_and_the_whole_queue_go_beyond_the_heads(region):
    stored = {site.name: {cue.id for cue in region._journal.store.bare_cues(site.name)} for site in region.sites()}
    found, ignored, aside = region.queue(1)[0], deepest(region, "zambia"), deepest(region, "norway")
    region.label(found.id, "cleared", "important")
    region.label(ignored, "noise", "ignore")
    region.set_aside(aside)
    queue = region.queue()
    assert sorted(cue.id for cue in queue) == sorted(set().union(*stored.values()) - {found.id, ignored})
    assert queue[-1].id == aside
    assert [cue.id for cue in queue[:10]] == list(region.listed().take(slice(10)))
    assert {cue.site for cue in queue[3 * DEPTH :][:3]} == set(stored)
    assert (region.count_waiting(), region.count_unlisted()) == (len(queue), len(queue) - len(region.listed()))
    for site, progress in region.progress().items():
        waiting, findings = sum(cue.site == site for cue in queue), int(site == found.site)
        assert progress == (len(stored[site]), waiting, len(stored[site]) - waiting, findings, 0)


def test_the_whole_queue_of_deep_sites_has_each_cue_once(shallow, shadows):
    ids = [cue.id for cue in shadows.queue()]
    assert len(ids) == len(set(ids)) == shadows.count_waiting() > 600


def test_a_filter_by_site_lists_all_its_cues_and_leaves_the_queue_as_it_was(region):
    for cue, group in zip(region.queue(2), ("cleared", "other"), strict=True):
        region.label(cue.id, group, "important")

    def describe():
        return [(one, region.standing(one), region.why(one)) for one in region.listed()]

    before, version = describe(), region.version
    for site, progress in region.progress().items():
        listed = region.listed(Filter(site=site))
        assert (set(listed.sites), len(listed)) == ({site}, progress.waiting)
        assert (describe(), region.version) == (before, version)
    with pytest.raises(terrablink.Error, match="no site 'peru'"):
        region.listed(Filter(site="peru"))


def test_cues_in_view_are_listed_however_deep_they_lie(region):
    in_view = region.all_cues("norway").take(slice(-5, None))
    assert set(region.listed(Filter(among=in_view))) == set(in_view)


def test_a_cue_beyond_the_heads_is_reached_by_its_id(region):
    one, other = deepest(region, "mexico"), deepest(region, "zambia")
    assert region.all_cues().position(one) is None
    assert region.has_cue(one)
    assert not region.has_cue("nothing")
    assert (region.cue(one).site, region.site_of(one).name, len(region.features([one]).rows)) == ("mexico", "mexico", 1)
    assert region.standing(one).shown
    assert f"of {region.progress()['mexico'].cues} by strength at its site" in " ".join(region.why(one))
    assert list(region.listed(Filter(ids=(other,)))) == [other]
    region.label(one, "odd", "important")
    with terrablink.open(region.path) as again:
        assert [cue.id for cue in again.findings()] == [one]
        assert list(again.listed()) == list(region.listed())


def test_a_review_that_follows_the_queue_meets_every_cue_in_an_order_that_the_log_fixes(region):
    total = region.count_waiting()
    while batch := list(region.listed().take(slice(7))):
        region.label(batch[0], "kept", "important")
        region.label(batch[1:], "noise", "ignore")
        with terrablink.open(region.path) as again:
            assert list(again.listed().take(slice(5))) == list(region.listed().take(slice(5)))
    assert (len(region.labels()), region.count_waiting()) == (total, 0)


def test_a_mark_and_its_search_belong_to_their_site(region):
    searcher = region.site("zambia").searcher()
    mark = searcher.mark(shapely.Point(regions.UNCHANGED[::-1]), 0, 1)
    region.store_mark(mark, "seen", "important")
    ids = region.store_similar(searcher.similar(region.cue(mark.id), 30))
    assert list(region.listed(Filter(ids=tuple(ids))).sites) == ["zambia"] * len(set(ids) - {mark.id})
    with pytest.raises(terrablink.Error, match="lies at zambia"):
        region.site("mexico").searcher().similar(region.cue(mark.id), 30)
    assert region.progress()["zambia"].findings == 1
    assert region.count_waiting() == len(region.queue())


def test_a_date_is_filtered_at_every_site_or_at_one(countries):
    date = countries.site("norway").survey.acquisitions[-1].id
    assert len(countries.listed(Filter(acquisitions=frozenset([date])))) == countries.count_waiting()
    assert set(countries.listed(Filter(acquisitions=frozenset([("norway", date)]))).sites) == {"norway"}


def test_a_change_at_one_site_reads_no_other_again(region, monkeypatch):
    revisions, surveys = (
        {site.name: getattr(site, name) for site in region.sites()} for name in ("revision", "survey")
    )
    other = Journal(region.path, "ben")
    hidden = region.listed(Filter(site="norway"))[0]
    other.store.set_repeated("norway", [hidden])
    other.close()
    read, by_depth = [], Store.bare_cues_by_depth
    monkeypatch.setattr(Store, "bare_cues_by_depth", lambda *given: read.append(given[1]) or by_depth(*given))
    assert region.refresh()
    assert read == [site.name for site in region.sites() if site.revision != revisions[site.name]] == ["norway"]
    assert region.site("mexico").survey is surveys["mexico"]
    assert hidden not in {cue.id for cue in region.queue()}
    assert region.count_waiting() == len(region.queue())


def test_the_share_looked_at_counts_ground_once_over_the_dates(countries):
    site = countries.site("zambia")
    coverage, cells = site.coverage(), np.arange(4)
    for acquisition in site.survey.acquisitions:
        coverage.add(acquisition.id, cells, cells)
    coverage.save()
    shares = {name: progress.looked_at for name, progress in countries.progress().items()}
    assert shares == {"mexico": 0, "zambia": 4 * 16**2 / regions.SIZE**2, "norway": 0}


def test_a_new_date_has_its_best_cues_in_the_head_and_all_of_them_in_the_news(shallow, tmp_path):
    sites = regions.save_countries(tmp_path, ("mexico", "zambia"))
    terrablink.detect(sites, tmp_path / "p.blink").close()
    days = regions.DAYS[0], "2024-09-01"
    _, later = regions.save_site(tmp_path / "new", regions.PLACES["mexico"], [(30, 95), (90, 40)], days, seed=9)
    with terrablink.add(tmp_path / "p.blink", {"mexico": [later]}) as project:
        news = project.news()
        assert len(news.cues) >= DEPTH // 2
        assert len(news.cues) + news.unlisted == len(project.listed(Filter(new=True, site="mexico"))) > len(news.cues)
        assert f"{len(news.cues) + news.unlisted} cues (the best {len(news.cues)} are listed)" in str(project.news())


def test_an_image_model_describes_twin_sites_alike_in_one_layout(tiny_model, tmp_path):
    """Each site has principal components of its own, since its noise differs."""
    sites = {
        name: regions.save_site(tmp_path / name, regions.PLACES[name], [(90, 40)], seed=seed)
        for seed, name in enumerate(("mexico", "zambia"))
    }
    with terrablink.detect(sites, tmp_path / "p.blink", model=tiny_model) as project:
        clearings = [next(cue for cue in project.queue() if cue.site == name and cue.area_px > 300) for name in sites]
        own, twin = project.features(cue.id for cue in clearings)["tokens"]
        assert own @ twin > 0.9 * np.linalg.norm(own) * np.linalg.norm(twin) > 0


def test_the_history_names_the_site(countries):
    first = countries.queue(4)
    countries.label(first[0].id, "cleared")
    countries.label([cue.id for cue in first], "cleared")
    countries.teach(*regions.xy("norway", regions.UNCHANGED), None, site="norway")
    (sitting,) = countries.sittings()
    assert list(map(countries.describe, sitting.events)) == [
        f"Labelled 1 cue as cleared, at {first[0].site}",
        "Labelled 4 cues as cleared, at 3 sites",
        "Taught a spot as no group, at norway",
    ]
