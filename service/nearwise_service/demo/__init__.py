"""What `nearwise serve --demo` adds: an example model, and a simulated plant."""
