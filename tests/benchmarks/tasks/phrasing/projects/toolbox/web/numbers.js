function is_even(n) {
  return n % 2 === 0;
}

function on(a) {
  if (a) {
    return true;
  }
  return false;
}

const above = (a, b) => a >= b;

module.exports = {
  is_even,
  on,
  above,
};
