const list = [];

function push(item) {
  console.info(item);
  list.push(item);
}

module.exports = { list, push };
