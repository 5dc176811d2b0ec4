#include <stdlib.h>

typedef struct {
    int used;
} box;

static void boxInit(box *b) {
    b->used = 0;
}

static box *boxCreate(int boxSize) {
    box *b = malloc(boxSize);
    boxInit(b);
    return b;
}
