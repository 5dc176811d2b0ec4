def send(server, message):
    server.send_message(message)
