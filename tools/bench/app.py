"""The least that answers HTTP, so that the app's own time hides nothing of bothy's."""

import selectors
import socket

ANSWER = b"HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nawake"

listener = socket.create_server(("127.0.0.1", 8000))
selector = selectors.DefaultSelector()
selector.register(listener, selectors.EVENT_READ)
while True:
    for key, _ in selector.select():
        if key.fileobj is listener:
            selector.register(listener.accept()[0], selectors.EVENT_READ)
            continue
        assert isinstance(key.fileobj, socket.socket)
        if request := key.fileobj.recv(65536):
            key.fileobj.sendall(ANSWER * request.count(b"\r\n\r\n"))
        else:
            selector.unregister(key.fileobj)
            key.fileobj.close()
