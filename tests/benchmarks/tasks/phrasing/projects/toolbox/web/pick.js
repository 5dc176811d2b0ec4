exports.pick = (value, fallback) => value || fallback;
