const { pick } = require('./pick.js');

function greet (name) {
  var hello = 'Hi'
  var title = pick( name, 'Guest' )
  var gap = ' '
  return hello + gap + title
}

module.exports = { greet };
