"""Rolling maintenance with agents and fencing."""

from scheduler.actions.planning import plan_runs, studies


def test_a_host_that_is_handed_over_may_be_silent_and_comes_back_by_its_agent(trio, admin):
    def statuses():
        for _ in range(4):
            plan_runs.advance()
            for run in studies.take_up():
                while studies.go_on(run):
                    pass
            trio.settle()
        return [each["status"] for each in admin.all(f"{plan}hosts/")]

    trio.run("web")
    plan = f"plans/{admin.post('plans/', {'kind': 'maintenance', 'hosts': ['a']})['id']}/"
    admin.post(f"{plan}apply/", {}, 200)
    assert (statuses(), trio.where("web")[1]) == (["HANDED_OVER"], "RUNNING")
    trio.lose("a")
    assert (admin.get("hosts/a/")["state"], admin.all("failovers/"), trio.switched_off()) == ("down", [], [])
    admin.post(f"{plan}hosts/a/done/", {}, 200)
    trio.wait(20)
    assert statuses() == ["RETURNING"]
    trio.bring_back("a")
    assert (statuses(), admin.get(plan)["status"], admin.get("hosts/a/")["enabled"]) == (["DONE"], "DONE", True)
