/* path-racer FIRST SECOND ROUNDS makes every kind of change to a path, while another thread flips
 * that path between two names of one length. It prints all that it reads, and then how many calls
 * succeeded and how many failed. */
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* One store changes the whole name, so that no third name comes about. */
static union {
    char text[8];
    volatile unsigned long word;
} path, names[2];

static long counts[2];

static void *flip(void *unused)
{
    for (unsigned long turn = 0;; turn++)
        path.word = names[turn % 2].word;
    return NULL;
}

static int count(int result)
{
    counts[result < 0]++;
    return result;
}

static void write_to(const char *name, int flags)
{
    int fd = count(open(name, flags, 0644));
    if (fd >= 0) {
        count((int)write(fd, "planted", 7));
        close(fd);
    }
}

static void print(const char *name)
{
    char text[32] = "";
    int fd = count(open(name, O_RDONLY));
    if (fd >= 0) {
        if (read(fd, text, sizeof text - 1) > 0)
            (void)fputs(text, stdout);
        close(fd);
    }
}

static void run_round(void)
{
    print(path.text);
    write_to(path.text, O_WRONLY | O_CREAT | O_TRUNC);
    write_to(path.text, O_RDWR | O_APPEND);
    count(truncate(path.text, 3));
    count(chmod(path.text, 0600));
    count(link(path.text, "twin"));
    print("twin");
    write_to("twin", O_WRONLY);
    count(unlink("twin"));
    count(rename(path.text, "moved"));
    print("moved");
    count(rename("moved", path.text));
    count(unlink(path.text));
    count(symlink("planted", path.text));
    count(unlink(path.text));
    count(mkdir(path.text, 0755));
    count(rmdir(path.text));
}

int main(int argc, char **argv)
{
    pthread_t thread;
    if (argc != 4)
        return 2;
    for (int i = 0; i < 2; i++)
        (void)snprintf(names[i].text, sizeof names[i].text, "%s", argv[i + 1]);
    path.word = names[0].word;
    pthread_create(&thread, NULL, flip, NULL);
    for (long round = strtol(argv[3], NULL, 10); round > 0; round--)
        run_round();
    printf("\n%ld %ld\n", counts[0], counts[1]);
    return 0;
}
