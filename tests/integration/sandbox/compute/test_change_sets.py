from tests.integration.sandbox.compute.rig import refused, unique


def replacements(change_set):
    changes = [change["ResourceChange"] for change in change_set["Changes"]]
    return {change["LogicalResourceId"]: change.get("Replacement", change["Action"]) for change in changes}


def test_an_empty_change_set_fails_and_cannot_be_executed(rig):
    rig.create_stack()
    change_set = rig.change_set(rig.template())
    assert change_set["Status"] == "FAILED" and "didn't contain changes" in change_set["StatusReason"]
    with refused("InvalidChangeSetStatus"):
        rig.cfn.execute_change_set(ChangeSetName=change_set["ChangeSetId"])
    rig.cfn.delete_change_set(StackName=rig.name, ChangeSetName="change")
    with refused("ChangeSetNotFound"):
        rig.cfn.describe_change_set(StackName=rig.name, ChangeSetName="change")


def test_replacement_is_false_for_bounds_conditional_for_a_new_version_and_true_for_a_name(rig):
    rig.create_stack()
    assert replacements(rig.change_set(rig.template(MaxSize=6), "bounds")) == {"Group": "False"}
    new_version = rig.change_set(rig.template({"InstanceType": "c5.large"}), "version")
    assert replacements(new_version) == {"Group": "Conditional", "Template": "False"}
    assert replacements(rig.change_set(rig.template(AutoScalingGroupName="other"), "name")) == {"Group": "True"}


def test_a_replaced_group_is_deleted_once_its_successor_exists(rig):
    rig.create_stack()
    [old], name = rig.members(), unique()
    rig.update_stack(rig.template(AutoScalingGroupName=name))
    assert rig.state(old) == "terminated" and rig.stack()["Outputs"][0]["OutputValue"] == name


def test_a_rollback_returns_to_the_group_that_was_being_replaced(rig):
    rig.create_stack()
    before = rig.members()
    rig.fault("no-stock")
    rig.update_stack(rig.template(AutoScalingGroupName=unique()), expect="UPDATE_ROLLBACK_COMPLETE")
    assert rig.members() == before
    assert len(rig.scaling.describe_auto_scaling_groups()["AutoScalingGroups"]) == 1


def test_executing_updates_the_stack_once_and_removes_the_other_change_sets(rig):
    rig.create_stack()
    arn = rig.change_set(rig.template(MaxSize=6))["ChangeSetId"]
    rig.change_set(rig.template(MaxSize=7), "other")
    for _ in range(2):
        rig.cfn.execute_change_set(StackName=rig.name, ChangeSetName="change", ClientRequestToken="op-2")
        rig.expect("UPDATE_COMPLETE")
    assert rig.group()["MaxSize"] == 6 and rig.stack_events()[-1]["ClientRequestToken"] == "op-2"
    assert rig.cfn.describe_change_set(ChangeSetName=arn)["ExecutionStatus"] == "EXECUTE_COMPLETE"
    assert rig.cfn.list_change_sets(StackName=rig.name)["Summaries"] == []
    with refused("InvalidChangeSetStatus", "EXECUTE_COMPLETE"):
        rig.cfn.execute_change_set(ChangeSetName=arn)


def test_a_change_set_name_is_taken_unless_the_request_is_a_replay(rig):
    rig.create_stack()
    first = rig.change_set(rig.template(MaxSize=6), ClientToken="one")
    assert rig.change_set(rig.template(MaxSize=6), ClientToken="one")["ChangeSetId"] == first["ChangeSetId"]
    with refused("AlreadyExistsException"):
        rig.change_set(rig.template(MaxSize=7))


def test_a_direct_update_makes_a_change_set_obsolete(rig):
    rig.create_stack()
    arn = rig.change_set(rig.template(MaxSize=6))["ChangeSetId"]
    rig.update_stack(rig.template(MaxSize=7))
    with refused("InvalidChangeSetStatus", "OBSOLETE"):
        rig.cfn.execute_change_set(ChangeSetName=arn)


def test_a_stack_made_by_change_set_is_empty_until_it_is_executed(rig):
    change_set = rig.change_set(rig.template(), ChangeSetType="CREATE")
    assert replacements(change_set) == {"Group": "Add", "Template": "Add"}
    assert rig.stack()["StackStatus"] == "REVIEW_IN_PROGRESS" and not rig.groups()
    rig.cfn.execute_change_set(ChangeSetName=change_set["ChangeSetId"])
    rig.expect("CREATE_COMPLETE")
    assert rig.stack()["Outputs"]


def test_only_describe_events_tells_what_early_validation_found(rig):
    def found(**subject):
        return [event["ValidationStatusReason"] for event in rig.cfn.describe_events(**subject)["OperationEvents"]]

    rig.create_stack()
    change_set = rig.change_set(rig.template(MaxSise=6))
    assert (change_set["Status"], "MaxSise" in change_set["StatusReason"]) == ("FAILED", False)
    assert found(ChangeSetName=change_set["ChangeSetId"]) == ["Unsupported property [MaxSise]"]
    rig.update_stack(rig.template(MinSise=0), expect="UPDATE_ROLLBACK_COMPLETE")
    assert "MinSise" not in str(rig.stack_events())
    assert found(StackName=rig.name)[0] == "Unsupported property [MinSise]"
