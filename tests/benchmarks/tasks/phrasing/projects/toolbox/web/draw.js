class Pen {}

module.exports = { Pen };
