package klamm;

import java.io.File;
import java.io.FileDescriptor;
import java.io.FileOutputStream;
import java.io.PrintStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Optional;
import java.util.stream.Stream;

/** What differs when Gradle runs the tests. */
final class Gradle {
    static final boolean IS_RUNNING = System.getProperty("org.gradle.test.worker") != null;

    private Gradle() {}

    /**
     * Gradle takes a pass for good, in its history and its build cache, whatever the environment was. The property,
     * which {@code klamm run} and {@code sweep} give it, makes their test tasks other ones than those of a plain build.
     */
    static boolean remembersAPass() {
        return IS_RUNNING && !Boolean.getBoolean("klamm.outer");
    }

    /** Gradle prints neither a failure's message nor {@code System.err}, but passes on the process's own stream. */
    static void show(String text) {
        if (IS_RUNNING) {
            new PrintStream(new FileOutputStream(FileDescriptor.err), true).println(text);
        }
    }

    /** The shell command that runs just this test, from the top folder of the build. */
    static String command(String test) {
        Path project = Path.of("").toAbsolutePath();
        String task = "test";
        // Unless the build has moved it, this is PROJECT/build/tmp/TASK/work.
        Path work = Path.of(System.getProperty("org.gradle.internal.worker.tmpdir", ""));
        if (work.endsWith("work") && work.getNameCount() > 3) {
            task = work.getParent().getFileName().toString();
            Path build = work.getParent().getParent().getParent();
            project = build.endsWith("build") ? build.getParent() : project;
        }
        Path root = above(project, "settings.gradle", "settings.gradle.kts").orElse(project);
        Optional<Path> wrapper = above(root, "gradlew");
        Path top = wrapper.orElse(root);
        // A project's name need not be its folder's, so the folder is surer. But that takes in the projects below it,
        // and each of those fails for want of the test.
        Path start = project;
        if (project.equals(root) || hasSubprojects(project)) {
            String path = root.relativize(project).resolve(task).toString();
            task = ":" + path.replace(File.separatorChar, ':');
            start = root;
        }
        String folder = start.equals(top) ? "" : " -p " + Flags.quote(top.relativize(start).toString());
        String program = wrapper.isPresent() ? "./gradlew" : "gradle";
        return program + folder + " " + Flags.quote(task) + " --rerun --tests " + Flags.quote(test);
    }

    /** The nearest folder, from this one up, that has one of the files. */
    private static Optional<Path> above(Path folder, String... files) {
        return Stream.iterate(folder, it -> it != null, Path::getParent).filter(it -> has(it, files)).findFirst();
    }

    private static boolean hasSubprojects(Path project) {
        return Stream.ofNullable(project.toFile().listFiles())
                .flatMap(Stream::of)
                .anyMatch(it -> has(it.toPath(), "build.gradle", "build.gradle.kts", "src/test"));
    }

    private static boolean has(Path folder, String... files) {
        return Stream.of(files).map(folder::resolve).anyMatch(Files::exists);
    }
}
