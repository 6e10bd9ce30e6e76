from gateway_client.serving import Connection

__all__ = ["Connection"]
