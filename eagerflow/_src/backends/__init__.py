"""The devices that ops run on. Each implements `core.backend.Backend`."""
