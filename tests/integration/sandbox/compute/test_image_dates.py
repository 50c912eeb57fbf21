"""The catalog reads an image's date and audience from EC2, whose newest Windows image is never near its withdrawal."""

from datetime import UTC, datetime, timedelta

from poolkeeper.aws.catalog import _image
from poolkeeper.domain.pool.families import image_parameter


def described(rig, image_id):
    return _image(rig.ec2.describe_images(ImageIds=[image_id])["Images"][0])


def test_the_newest_windows_image_is_public_and_young_and_an_added_one_is_private(rig):
    parameter = rig.client("ssm").get_parameter(Name=image_parameter("windows2022", "1.34", "x86_64", "standard"))
    newest = described(rig, parameter["Parameter"]["Value"])
    assert timedelta(0) <= datetime.now(UTC) - newest.created_at < timedelta(90)
    assert (newest.public, described(rig, rig.compute.add_image("good", "x86_64")).public) == (True, False)
