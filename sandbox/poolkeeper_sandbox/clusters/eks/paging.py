"""How the EKS API divides a list into pages."""

from collections.abc import Sequence

from poolkeeper_sandbox.compute.calls import AwsError

PAGE_SIZE = 100


def page(name: str, items: Sequence[object], next_token: str | None, max_results: object) -> dict[str, object]:
    token, size = next_token or "0", str(PAGE_SIZE if max_results is None else max_results)
    if not (token.isdecimal() and size.isdecimal() and 1 <= int(size) <= PAGE_SIZE):
        raise AwsError("InvalidParameterException", "The specified nextToken or maxResults is invalid.")
    end = int(token) + int(size)
    return {name: items[int(token) : end], "nextToken": str(end) if end < len(items) else None}
