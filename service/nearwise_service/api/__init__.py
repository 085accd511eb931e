"""The HTTP interface: routes and schemas, with the logic left to the runtime."""
