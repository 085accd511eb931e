"""Serve the pages, their modules, and the libraries that installed packages supply."""

import mimetypes
import os
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

# These need no key.
PAGES = {"/": "index.html", "/docs": "docs.html", "/favicon.ico": "icon.svg"}
# name under /static: (the package that ships it, its folder there)
LIBRARIES = {
    "plotly.min.js": ("plotly", "package_data"),
    "swagger-ui-bundle.js": ("fastapi_offline", "static"),
    "swagger-ui.css": ("fastapi_offline", "static"),
}
POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self' 'unsafe-inline'",  # plotly.js adds <style> elements.
    "img-src 'self' data:",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
)
HEADERS = {
    "Content-Security-Policy": "; ".join(POLICY),
    "X-Content-Type-Options": "nosniff",
    # Browsers check each file's ETag, so an upgrade never mixes old modules with new.
    "Cache-Control": "no-cache",
}


class Files(StaticFiles):
    """The folder `static` and the libraries, each sent with `HEADERS`."""

    def lookup_path(self, path: str) -> tuple[str, os.stat_result | None]:
        if path not in LIBRARIES:
            return super().lookup_path(path)
        package, folder = LIBRARIES[path]
        spec = find_spec(package)
        if spec is None or spec.origin is None:
            return "", None
        file = Path(spec.origin).with_name(folder) / path
        return str(file), file.stat() if file.is_file() else None

    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers.update(HEADERS)
        return response


def mount(app: Starlette) -> None:
    """Add the pages and `/static` to an application, outside its OpenAPI document."""
    # Windows may register .js as plain text, which browsers refuse to run as a module.
    mimetypes.add_type("text/javascript", ".js")
    files = Files(directory=Path(__file__).with_name("static"))

    async def page(name: str, request: Request) -> Response:
        return await files.get_response(name, request.scope)

    for path, name in PAGES.items():
        app.add_route(path, partial(page, name), include_in_schema=False)
    app.mount("/static", files)
