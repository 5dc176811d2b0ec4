#define MOST_ROWS 4
