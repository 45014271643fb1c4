import json
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from neuro_envs import UsageError
from neuro_envs.jump_runner import solve
from support import FLAT, make

courses = st.lists(st.sampled_from([1, 10, 20, 40, 40, 40, 50, 70, 100]), max_size=8).map(lambda rest: FLAT + rest)


def by_the_book(heights):
    """The rules again, in exact pixels on the whole course. Send it presses; it yields (y, score, ending)."""
    n, gravity = len(heights), Fraction(63, 100)
    heights = [*heights, 120, 40]
    y = ground = Fraction(105)
    v, t, jumping, jumped, section, score = 0, 1, False, False, 3, 1
    pressed = yield
    while True:
        t += 1
        centre = Fraction(295, 2) + 4 * t
        front = int((centre + 5) // 40) if centre + 5 < 40 * n + 6 else n + 1
        left, top = 40 * n + 6 if front > n else 40 * front, 150 - heights[front]
        upper, lower = (0, 120) if front == n else (top, 150)
        if max(left - centre, 0) ** 2 + max(upper - (y - 1), y - 1 - lower, 0) ** 2 <= 25:
            yield y, score + 40 * (front == n), "passed" if front == n else "crashed"
        if front != section:
            score, section = score + 1 + 4 * (heights[front] != heights[section]), front
        if jumping and top - 5 > y:
            ground = top - 5
        if not jumping:
            if centre >= left and top > y + Fraction(5, 2):
                ground = top - 5
            if ground > y and jumped and y + v + gravity < ground:
                v += gravity
                y += v
            elif ground > y:
                y = ground
        if pressed:
            score = max(score - 1, 0)
            if not jumping and y == ground:
                v, jumping, jumped = Fraction(-72, 10), True, True
        if jumping:
            v += gravity
            y += v
            if y > ground - v:
                y, jumping = ground, False
        pressed = yield y, score, None


def replay(heights, actions, **options):
    env = make("jump-runner-1", course=heights, **options)
    env.reset()
    steps = []
    for action in actions:
        steps.append(env.step(action))
        if steps[-1][2]:
            break
    return steps


@given(courses, st.integers(0, 2**32), st.sampled_from([0, 0.03, 0.5]))
def test_frames_follow_the_rule_book(heights, seed, eagerness):
    env, book, rng, ending = make("jump-runner-1"), by_the_book(heights), np.random.default_rng(seed), None
    env.reset(options={"course": heights})
    next(book)
    while not ending:
        pressed = int(rng.random() < eagerness)
        y, score, ending = book.send(pressed)
        observation, _, ended, _, info = env.step(pressed)
        assert (env.unwrapped.state.y, info["score"], ended) == (100 * y, score, bool(ending))
        assert observation in env.observation_space
    assert info["is_success"] == (ending == "passed")


def test_the_original_games_episodes_replay_exactly(reference_data):
    env, episodes = make("jump-runner-1"), (reference_data / "runner-traces.jsonl").read_text().splitlines()
    assert len(episodes) == 100
    for trace in map(json.loads, episodes):
        env.reset(options={"course": trace["heights"]})
        for press, *expected in zip(
            *(trace[k] for k in ("press", "y", "jumping", "can_jump", "section", "score")), strict=True
        ):
            *_, ended, _, info = env.step(press)
            s = env.unwrapped.state
            assert [s.y, s.jumping, s.y == s.ground, s.section, info["score"]] == expected
        assert (ended, info["is_success"]) == (True, trace["passed"])
        assert info["progress"] == pytest.approx(1 if trace["passed"] else trace["progress"] / 100, abs=1e-6)


def drawn_courses(level, count):
    env = make(f"jump-runner-{level}")
    env.reset(seed=0)
    return np.array([env.reset() and env.unwrapped.course for _ in range(count)])


@pytest.mark.parametrize(
    ("level", "length", "blocks", "dips"), [(1, 68, 10.79, 0), (2, 108, 0, 18.29), (3, 109, 13.21, 6.93)]
)
@pytest.mark.slow
def test_levels_have_the_originals_mean_obstacles(level, length, blocks, dips):
    heights = drawn_courses(level, 100_000)
    assert heights.shape[1] == length
    assert (heights[:, :8] == 40).all()
    assert (heights > 40).sum(1).mean() == pytest.approx(blocks, abs=0.05)
    assert (heights < 40).sum(1).mean() == pytest.approx(dips, abs=0.05)


def test_every_terrace_course_can_be_passed():
    heights = drawn_courses(4, 10_000)
    assert set(np.unique(np.diff(heights))) == {-60, -30, -20, -10, 0, 10, 20, 30}
    assert (heights.min(), heights.max()) == (10, 100)
    solutions = [solve(course) for course in heights]
    assert all(solutions)
    assert all(replay(heights[i], solutions[i])[-1][4]["is_success"] for i in range(10))


def test_the_course_property_is_the_course_being_played():
    env = make("jump-runner-4")
    env.reset(seed=5)
    heights = env.unwrapped.course
    for action in solve(heights):
        *_, info = env.step(action)
    assert info["is_success"]
    assert env.unwrapped.course == heights


def can_be_passed(heights):
    """Breadth first through copies of the environment's raw state, with nothing pruned but equal states."""
    env = make("jump-runner-1", course=heights).unwrapped
    env.reset()
    records = env._stepper.records()
    frontier = [records.copy()]
    while frontier:
        following = {}
        for state, action in ((state, action) for state in frontier for action in (0, 1)):
            records[:], env._running = state, True
            *_, ended, _, info = env.step(action)
            if ended and info["is_success"]:
                return True
            if not ended:
                following[records[["y", "v", "ground", "jumping", "has_jumped"]].item()] = records.copy()
        frontier = list(following.values())
    return False


@given(courses)
def test_the_solver_finds_a_way_exactly_when_there_is_one(heights):
    actions = solve(heights)
    assert (actions is not None) == can_be_passed(heights)
    if actions:
        steps = replay(heights, actions)
        assert (len(steps), steps[-1][4]["is_success"]) == (len(actions), True)


def test_the_solver_copes_with_the_longest_courses():
    rough = [*FLAT, *[40, 40, 60, 30, 30, 50] * 1660]
    assert solve(rough + [40] * 32)
    assert solve([*rough, 1, 1, 1, 1, 100]) is None


def test_a_pass_earns_each_section_and_ten_and_running_under_the_flag_earns_less():
    passed, under = replay([*FLAT, 40], [0] * 99), replay([*FLAT, 10], [0] * 99)
    assert (sum(step[1] for step in passed), passed[-1][4]["progress"]) == (5 + 10, 1.0)
    assert (sum(step[1] for step in under), under[-1][4]["progress"]) == (5, 9 / 11)
    assert len(under) > len(passed)


def test_with_frame_skip_the_press_falls_on_the_first_frame():
    skipping, plain = replay(FLAT, [1, 0, 1] * 9, frame_skip=3), replay(FLAT, [1, 0, 0, 0, 0, 0, 1, 0, 0] * 9)
    np.testing.assert_array_equal([step[0] for step in skipping[:-1]], [step[0] for step in plain[2:-1:3]])
    assert sum(step[1] for step in skipping) == sum(step[1] for step in plain)


def test_the_classic_observation_is_the_originals():
    steps = replay(FLAT, [1] + [0] * 99, observation="classic")
    np.testing.assert_allclose(steps[0][0], [98.43 / 150, 0, 84.5 / 152.5, 110 / 150, 1, 1, 0.5, 0], rtol=1e-6)
    np.testing.assert_allclose(steps[-2][0], [0.7, 0, 14.5 / 152.5, 0, 0.8, 0, 0.5, 1], rtol=1e-6)  # the flag is next


def test_grid_and_pixels_show_ground_flag_and_ball():
    heights = [*FLAT, 70]
    ground, ball = replay(heights, [0] * 24, observation="grid")[-1][0]  # the view begins at x = 100
    assert ground.sum(0).tolist() == [4] * 22 + [7] * 4 + [12] + [4] * 3
    assert np.argwhere(ball).tolist() == [[10, 14]]
    pixels = replay(heights, [0] * 24, observation="pixels")[-1][0][..., 0]
    assert (pixels == 127).sum(0).tolist() == [20] * 110 + [35] * 20 + [60] * 3 + [20] * 17
    assert np.argwhere(pixels == 255).mean(0) == pytest.approx([52, 73.25], abs=0.3)


@pytest.mark.parametrize(
    ("course", "message"),
    [
        ([40] * 7, "8 to 10,000 heights, not 7"),
        (range(10**12), "8 to 10,000 heights"),
        ([*FLAT, 0], "section 8 is 0"),
        ([*FLAT, 101], "section 8 is 101"),
        ([*FLAT, 40.5], "section 8 is 40.5"),
        ([*FLAT, float("nan")], "section 8 is nan"),
        ([30] * 9, "starts with 8 sections of height 40"),
        ([*FLAT, "40"], "list of heights"),
        ([*FLAT, [40]], "list of heights"),
        (40, "list of heights"),
    ],
)
def test_a_bad_course_is_explained_wherever_it_is_given(course, message):
    for use in (solve, lambda c: make("jump-runner-1").reset(options={"course": c})):
        with pytest.raises(UsageError, match=message):
            use(course)


@pytest.mark.parametrize("options", [{"frame_skip": 0}, {"frame_skip": 1.5}, {"observation": "rgb"}, {"course": [1]}])
def test_a_bad_option_is_named(options):
    with pytest.raises(UsageError, match=next(iter(options))):
        make("jump-runner-1", **options)


def test_the_space_bar_jumps_under_gymnasiums_play():
    import pygame
    from gymnasium.utils.play import play

    actions = []

    def press_then_quit(before, after, action, *rest):
        actions.append(action)
        pygame.event.post(
            pygame.event.Event(pygame.KEYDOWN, key=pygame.K_SPACE if len(actions) == 1 else pygame.K_ESCAPE)
        )

    play(make("jump-runner-1", render_mode="rgb_array"), callback=press_then_quit, noop=0)
    assert actions == [0, 1]
