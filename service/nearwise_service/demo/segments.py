"""The model `demo`, learned from the UCI image segmentation data that River ships."""

import json
from contextlib import suppress

from nearwise_service.errors import NotFound
from nearwise_service.models import learning
from nearwise_service.models.observations import Observations
from nearwise_service.models.resource import Model, default_config
from nearwise_service.models.uploads import Upload
from nearwise_service.runtime.points import gather
from nearwise_service.runtime.registry import Runtime
from nearwise_service.schemas.models.requests import UploadOptions

NAME = "demo"
POINT = {"hue-mean": 2.3, "exgreen-mean": 15, "region-centroid-row": 200}


async def learn(runtime: Runtime) -> None:
    """Create the model, unless one of its name exists: the user may have changed it."""
    with suppress(NotFound):
        await runtime.browse(Model, NAME, lambda _: None)
        return

    from river.datasets import ImageSegments

    rows, labels = zip(*ImageSegments(), strict=True)  # type: ignore[no-untyped-call]
    ids = [f"segment-{place}" for place in range(len(rows))]
    batch = Observations.of(gather(rows, runtime.limits), list(labels), ids)
    await learning.learn(
        runtime, NAME, Upload(batch, default_config(runtime.limits), UploadOptions(publish=True))
    )


def invitation(url: str, keyed: bool) -> str:
    """Commands to try against the service at `url`."""
    curl = 'curl -H "Authorization: Bearer $NEARWISE_API_KEY"' if keyed else "curl"
    requests = {
        "neighbors": {"point": "segment-0", "k": 3},
        "distance": {"a": "segment-0", "b": "segment-1", "explain": True},
        "predict": {"point": POINT},
    }
    model = f"{curl} {url}/v1/models/{NAME}"
    lines = [model, *(f"{model}/{path} -d '{json.dumps(body)}'" for path, body in requests.items())]
    opening = f"The model {NAME!r} has learned what patches of outdoor photographs show. Try:"
    return "\n".join(["", opening, "", *(f"  {line}" for line in lines), ""])
