"""Entities: storing, content IDs, and how annotations load and store them."""

from collections import Counter
from dataclasses import dataclass
from typing import Annotated

import pytest
from fxtr.core.entities import BoundID
from fxtr.core.entity_data import EntityID
from fxtr.core.json import JSONObject
from fxtr.entity_defns.array import Array
from fxtr.entity_defns.dataclass_bases import ConversionError, TaggedDataclass
from fxtr.entity_defns.dataclass_entity import DataclassEntity
from fxtr.entity_defns.dynamic_data import DynamicData
from fxtr.experiment.handles import ArrayHandle
from fxtr.experiment.signatures import SignatureError
from fxtr.experiment.steps import StepContext, step
from fxtr.experiment.workflows import WorkflowContext, workflow
from fxtr.project.running import run_job

CALLS = Counter()


@dataclass(frozen=True)
class Recipe(DataclassEntity, fxtr_type="test.bakery.Recipe.v1"):
    title: str
    hours: float
    flours: tuple[str, ...] = ()
    author: str | None = None


@dataclass(frozen=True)
class Risen(TaggedDataclass, fxtr_type="test.bakery.Risen.v1"):
    height: int


@dataclass(frozen=True)
class Sunken(TaggedDataclass, fxtr_type="test.bakery.Sunken.v1"):
    height: int


@dataclass(frozen=True)
class Loaf(DataclassEntity, fxtr_type="test.bakery.Loaf.v1"):
    recipe: BoundID[Recipe]
    outcome: Risen | Sunken


@dataclass(frozen=True)
class Logbook(DataclassEntity, fxtr_type="test.bakery.Logbook.v1"):
    notes: JSONObject
    extras: tuple[DynamicData, ...]


@dataclass(frozen=True)
class Menu(DataclassEntity, fxtr_type="test.bakery.Menu.v1"):
    heading: str
    titles: BoundID[Array[str]]


RYE = Recipe("rye", 14.0, ("rye", "spelt"), "Ines")
PITA = Recipe("pita", 0.5)
TITLES = Array.from_items([((1,), "rye"), ((2,), "pita")], ("[page: int]", str))


@step(name="entities.look_up")
async def look_up(context: StepContext, title: str) -> Recipe:
    return {"rye": RYE, "pita": PITA}[title]


@step(name="entities.title_of")
async def title_of(context: StepContext, recipe: Recipe) -> str:
    CALLS["title_of"] += 1
    assert isinstance(recipe, Recipe)
    return recipe.title


@step(name="entities.bake")
async def bake(context: StepContext, recipe: BoundID[Recipe]) -> Loaf:
    assert isinstance(recipe, BoundID)
    slow = (await context.load(recipe)).hours > 1
    return Loaf(recipe, Risen(9) if slow else Sunken(2))


def recipes_for(context, titles):
    return context.run_step("look_up", look_up, {"title": titles}, map_over=["page"])


async def store_recipes(client):
    items = [((1,), await client.store(RYE)), ((2,), await client.store(PITA))]
    return Array.from_items(items, ("[page: int]", BoundID[Recipe]))


def test_stored_entity_loads_back_by_bound_or_bare_id(lab):
    async def action(client):
        reference = await client.store(RYE)
        assert isinstance(reference, BoundID)
        assert isinstance(reference.entity_id, EntityID)
        assert await client.load(reference) == RYE
        assert await client.load(reference.entity_id, as_type=Recipe) == RYE

    lab.with_client(action)


def test_id_depends_on_content_alone(lab):
    async def action(client):
        recipes = [PITA, Recipe(hours=0.5, title="pita", author=None), Recipe("pita", 0.75)]
        return [(await client.store(recipe)).entity_id for recipe in recipes]

    first, same, different = lab.with_client(action)
    assert first == same != different
    assert len({first, same, different}) == 2


def test_value_of_the_wrong_type_is_refused_when_stored(lab):
    with pytest.raises(ConversionError):
        lab.with_client(lambda client: client.store(Recipe("bagel", hours="two")))


def test_union_members_with_equal_fields_stay_distinct(lab):
    async def action(client):
        recipe = await client.store(PITA)
        references = [await client.store(Loaf(recipe, kind(3))) for kind in (Risen, Sunken)]
        assert references[0].entity_id != references[1].entity_id
        return [(await client.load(reference)).outcome for reference in references]

    assert lab.with_client(action) == [Risen(3), Sunken(3)]


def test_json_and_dynamic_data_fields_round_trip(lab):
    notes = {"oven": {"steam": True, "heat": [230, 210.5, None]}, "by": "Ines"}
    logbook = Logbook(notes, (DynamicData.from_tagged(Risen(4)),))

    async def round_trip(client):
        return await client.load(await client.store(logbook))

    loaded = lab.with_client(round_trip)
    assert loaded == logbook
    assert loaded.extras[0].as_type(Risen) == Risen(4)
    assert loaded.extras[0].try_as_type(Sunken) is None
    with pytest.raises(ConversionError):
        loaded.extras[0].as_type(Sunken)


def test_step_annotation_chooses_entity_reference_or_bare_id(lab):
    @step(name="entities.three_forms")
    async def forms(
        context: StepContext, loaded: Recipe, bound: BoundID[Recipe], bare: EntityID
    ) -> bool:
        return (
            isinstance(bare, EntityID)
            and bound.entity_id == bare
            and loaded == await context.load(bound) == await context.load(bare, as_type=Recipe)
        )

    def build(context, titles):
        inputs = dict.fromkeys(["loaded", "bound", "bare"], recipes_for(context, titles))
        return context.run_step("forms", forms, inputs, map_over=["page"])

    assert list(lab.evaluate(build, titles=TITLES).values()) == [True, True]


def test_returned_entities_are_stored_and_keep_their_references(lab):
    @workflow(name="entities.bake_all")
    async def flow(
        context: WorkflowContext, recipes: Annotated[ArrayHandle[BoundID[Recipe]], "[page: int]"]
    ) -> Annotated[ArrayHandle[BoundID[Loaf]], "[page: int]"]:
        loaves = context.run_step("bake", bake, {"recipe": recipes}, map_over=["page"])
        return loaves.expect_type(("[page: int]", BoundID[Loaf]))

    async def launch(client):
        inputs = {"recipes": await store_recipes(client)}
        return await run_job(client, flow, inputs, root=lab.root, open_browser=False)

    result = lab.with_client(launch)
    loaves = [lab.load(result[(page,)], as_type=Loaf) for page in (1, 2)]
    assert [loaf.outcome for loaf in loaves] == [Risen(9), Sunken(2)]
    assert lab.load(loaves[0].recipe) == RYE


def test_step_takes_a_whole_array_of_references(lab):
    @step(name="entities.total_hours")
    async def total_hours(
        context: StepContext, recipes: Annotated[Array[BoundID[Recipe]], "[page: int]"]
    ) -> float:
        return sum([(await context.load(reference)).hours for reference in recipes.values()])

    def build(context, titles):
        return context.run_step("hours", total_hours, {"recipes": recipes_for(context, titles)})

    assert lab.evaluate(build, titles=TITLES).item() == 14.5


def test_reference_to_another_entity_type_is_a_scheduling_error(lab):
    def build(context, titles):
        inputs = {"recipe": recipes_for(context, titles)}
        loaves = context.run_step("bake", bake, inputs, map_over=["page"])
        context.run_step("title", title_of, {"recipe": loaves}, map_over=["page"])

    assert isinstance(lab.scheduling_error(build, titles=TITLES), SignatureError)
    assert not CALLS


def test_workflow_loads_an_entity_and_returns_one_that_points_at_an_array(lab):
    @workflow(name="entities.menu")
    async def flow(
        context: WorkflowContext,
        special: Recipe,
        recipes: Annotated[ArrayHandle[BoundID[Recipe]], "[page: int]"],
    ) -> Menu:
        titles = context.run_step("title", title_of, {"recipe": recipes}, map_over=["page"])
        return Menu(f"Try the {special.title}", await context.store(await titles.observe()))

    async def launch(client):
        special = Array.scalar(await client.store(PITA), BoundID[Recipe])
        inputs = {"special": special, "recipes": await store_recipes(client)}
        return await run_job(client, flow, inputs, root=lab.root, open_browser=False)

    menu = lab.load(lab.with_client(launch).item(), as_type=Menu)
    titles = lab.load(menu.titles)
    assert menu.heading == "Try the pita"
    assert str(titles.type) == "[page: int]: str"
    assert list(titles.items()) == [((1,), "rye"), ((2,), "pita")]
