"""Each request and answer of the HTTP API, typed once for the routes, the client and OpenAPI.

A request is a pydantic model, which checks what arrives. An answer is a typed dict, which the
service builds and the client returns.
"""
