var PORTS = {
  ws: 80,
  wss: 443,
};

exports.PORTS = PORTS;
