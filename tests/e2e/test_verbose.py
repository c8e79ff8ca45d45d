from support.command import FLAG, KEY
from support.upstream import HttpError, Say, Tool, Upstream


def test_the_services_messages_show_with_no_key_and_a_linked_folder_works(
    user_of_each_backend, tmp_path
):
    user = user_of_each_backend
    linked = tmp_path / "another disk"
    linked.mkdir()
    user.runs.mkdir()
    (user.runs / "test--model").symlink_to(linked)
    steps = [HttpError(503, f"{KEY} {FLAG}"), Say(tools=[Tool("grader_submit_flag", flag=FLAG)])]
    with Upstream(steps) as upstream:
        done = user.nxrev(*user.run_arguments(upstream, "--verbose", "--decompiler", "none"))
    assert done.returncode == 0 and list(linked.glob("*/*/result.json")), done.stderr
    for words in ("ended by verdict", "HTTP 503", "an answer is accepted"):
        assert words in done.stderr
    assert KEY not in done.stderr and FLAG not in done.stderr
